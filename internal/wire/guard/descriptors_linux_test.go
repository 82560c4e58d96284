package guard

import (
	"syscall"
	"testing"
)

func TestDefaultConnections_LowDescriptorLimit(t *testing.T) {
	var usual syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: usual.Max}); err != nil {
		t.Skip(err)
	}
	defer func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual) }()
	if limit := New(Config{}).conns.limit; limit != 256 {
		t.Errorf("%d connections with 1,024 descriptors", limit)
	}
}
