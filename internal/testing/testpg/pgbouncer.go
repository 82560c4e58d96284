package testpg

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
)

// PgBouncer starts PgBouncer on loopback in transaction mode, in front of the
// server that direct leads to. It returns direct with PgBouncer's address.
func PgBouncer(tb testing.TB, direct string) string {
	tb.Helper()
	program := testenv.Program(tb, "pgbouncer", "/usr/sbin/pgbouncer")
	u, err := url.Parse(direct)
	if err != nil {
		tb.Fatal("the server's URL cannot be read")
	}
	// Another program can take the port before PgBouncer binds it.
	var log string
	for range 5 {
		address := freeAddress(tb)
		var started bool
		started, log = startPgBouncer(tb, program, pgBouncerConfig(u, address))
		if started {
			u.Host = address.String()
			return u.String()
		}
	}
	tb.Fatalf("PgBouncer did not start:\n%s", log)
	return ""
}

func freeAddress(tb testing.TB) *net.TCPAddr {
	tb.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		tb.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr)
}

// pgBouncerConfig has few connections to the server, so that clients share them.
func pgBouncerConfig(server *url.URL, listen *net.TCPAddr) string {
	password, _ := server.User.Password()
	config := fmt.Sprintf(`[databases]
%s = host=%s port=%s user=%s password=%s
[pgbouncer]
listen_addr = %s
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
`, strings.TrimPrefix(server.Path, "/"), server.Hostname(), server.Port(), server.User.Username(), password, listen.IP, listen.Port)
	if os.Geteuid() == 0 {
		config += "user = nobody\n" // It refuses to run as root.
	}
	return config
}

func startPgBouncer(tb testing.TB, program, config string) (started bool, log string) {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "pgbouncer.ini")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		tb.Fatal(err)
	}
	cmd := exec.Command(program, path)
	output, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(output); lines.Scan(); {
		log += lines.Text() + "\n"
		if strings.Contains(lines.Text(), "process up") {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return true, log
		}
	}
	return false, log
}
