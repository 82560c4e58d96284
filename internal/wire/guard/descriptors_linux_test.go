package guard

import (
	"syscall"
	"testing"
)

func lowerDescriptorLimit(t *testing.T, limit uint64) {
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: usual.Max}); err != nil {
		t.Skip(err)
	}
	t.Cleanup(func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual) })
}

func TestDefaultConnections_LowDescriptorLimit(t *testing.T) {
	earlier := New(Config{})
	lowerDescriptorLimit(t, 1024)
	if most := mostOpen(t, 2000, New(Config{})); most > 256 {
		t.Errorf("%d connections with 1,024 descriptors", most)
	}
	if most := mostOpen(t, 2000, earlier); most > 512 {
		t.Errorf("%d connections, after the limit was lowered to 1,024", most)
	}
	if most := mostOpen(t, 2000, New(Config{}), New(Config{}), New(Config{}), New(Config{}), New(Config{})); most > 512+5 {
		t.Errorf("five Networks have %d connections with 1,024 descriptors", most)
	}
}
