package routes

import (
	"net/url"
	"strings"
)

// A path is what remains of a URL's path, from a slash on. It hands out decoded
// segments, cut where the path as sent has its slashes, without allocating.
type path struct {
	decoded string
	raw     string // empty if every slash in decoded is sent as one
}

func pathOf(u *url.URL) path {
	switch {
	case u.Path == "":
		return path{decoded: "/"}
	case sendsRawPath(u):
		return path{decoded: u.Path, raw: u.RawPath}
	}
	return path{decoded: u.Path}
}

// sendsRawPath follows [url.URL.EscapedPath], which ignores a RawPath that is
// not a valid encoding of Path.
func sendsRawPath(u *url.URL) bool {
	raw, at := u.RawPath, 0
	for i := 0; i < len(raw); i, at = i+1, at+1 {
		c := raw[i]
		switch {
		case c == '%':
			decoded, ok := hexAt(raw, i+1, 2)
			if !ok {
				return false
			}
			c, i = byte(decoded), i+2
		case c <= ' ' || c >= 0x7f || strings.IndexByte("\"#<>?\\^`{|}", c) >= 0:
			return false
		}
		if at == len(u.Path) || u.Path[at] != c {
			return false
		}
	}
	return at == len(u.Path)
}

func (p path) done() bool { return p.decoded == "" }

func (p path) next() (segment string, rest path) {
	if p.raw == "" {
		end := segmentEnd(p.decoded)
		return p.decoded[1:end], path{decoded: p.decoded[end:]}
	}
	rawEnd := segmentEnd(p.raw)
	end := rawEnd - 2*strings.Count(p.raw[:rawEnd], "%")
	return p.decoded[1:end], path{decoded: p.decoded[end:], raw: p.raw[rawEnd:]}
}

func segmentEnd(s string) int {
	if i := strings.IndexByte(s[1:], '/'); i >= 0 {
		return 1 + i
	}
	return len(s)
}
