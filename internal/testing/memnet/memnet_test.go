package memnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"
)

func pair() (client, server net.Conn, stop func(), err error) {
	l := Listen()
	defer l.Close() //nolint:errcheck // it cannot fail
	if client, err = l.DialContext(context.Background(), "tcp", "shop.example:443"); err != nil {
		return nil, nil, nil, err
	}
	server, err = l.Accept()
	return client, server, func() { _, _ = client.Close(), server.Close() }, err
}

func TestBehavesAsANetConn(t *testing.T) { nettest.TestConn(t, pair) }

func TestWhatWasWrittenOutlivesClose(t *testing.T) {
	client, server, stop, _ := pair()
	defer stop()
	message := []byte("goodbye")
	if _, err := client.Write(message); err != nil {
		t.Fatal(err)
	}
	_ = client.Close()
	if got, err := io.ReadAll(server); err != nil || !bytes.Equal(got, message) {
		t.Errorf("read %q, %v", got, err)
	}
	if _, err := server.Write(message); err == nil {
		t.Error("wrote to a peer that has gone")
	}
}

func TestDeadlinesRunOnFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _, stop, _ := pair()
		defer stop()
		if _, err := client.Write(make([]byte, window)); err != nil {
			t.Fatal(err)
		}
		for _, blocked := range []func([]byte) (int, error){client.Read, client.Write} {
			start := time.Now()
			_ = client.SetDeadline(start.Add(time.Hour))
			if _, err := blocked([]byte{0}); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != time.Hour {
				t.Errorf("after %v: %v", time.Since(start), err)
			}
		}
	})
}

func TestClosedListenerRefusesAndHangsUp(t *testing.T) {
	l := Listen()
	waiting, _ := l.DialContext(t.Context(), "", "")
	_ = l.Close()
	if _, err := waiting.Read([]byte{0}); !errors.Is(err, io.EOF) {
		t.Errorf("a connection never accepted: %v", err)
	}
	if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept: %v", err)
	}
	if _, err := l.DialContext(t.Context(), "", ""); !errors.Is(err, errRefused) {
		t.Errorf("DialContext: %v", err)
	}
}

func TestCarriesHTTPOnFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Listen()
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(24 * time.Hour)
			w.WriteHeader(http.StatusTeapot)
		})}
		go func() { _ = server.Serve(l) }()
		defer func() { _ = server.Close() }()
		client := &http.Client{Transport: &http.Transport{DialContext: l.DialContext}}
		if resp, err := client.Get("http://shop.example/"); err != nil || resp.StatusCode != http.StatusTeapot {
			t.Errorf("got %v, %v", resp, err)
		}
	})
}
