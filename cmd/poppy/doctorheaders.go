package main

import (
	"encoding/json"
	"mime"
	"net/http"
	"strconv"
	"strings"
)

// minProfileAge is the least max-age that UCP allows a profile, in seconds.
const minProfileAge = 60

// checkHeaders judges how a document is served. It only warns, as not every Company minds.
func (e *doctorRun) checkHeaders(location string, document []byte, header http.Header) {
	contentType := header.Get("Content-Type")
	if mediaType, _, _ := mime.ParseMediaType(contentType); mediaType != "application/json" && !strings.HasSuffix(mediaType, "+json") {
		e.add("headers", "warning", "%s has the Content-Type %q: have the host send application/json", location, contentType)
	}
	var profile struct{ UCP json.RawMessage }
	if json.Unmarshal(document, &profile) != nil || profile.UCP == nil {
		return
	}
	control := strings.Join(header.Values("Cache-Control"), ", ")
	switch {
	case cacheable(control):
		e.add("headers", "ok", "%s may be cached as UCP requires", location)
	case header.Get("Server") == "GitHub.com":
		e.add("headers", "warning", "%s has the Cache-Control %q, and UCP requires public. GitHub Pages cannot send that: use another host if a store refuses the agent", location, control)
	default:
		e.add("headers", "warning", "%s has the Cache-Control %q, which a UCP store may refuse: have the host send %q", location, control, cacheControl)
	}
}

// cacheable reports whether a Cache-Control is public, has a long enough max-age, and takes neither back.
func cacheable(control string) bool {
	var public, lasts bool
	for directive := range strings.SplitSeq(strings.ToLower(control), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "public":
			public = true
		case "private", "no-store", "no-cache":
			return false
		case "max-age":
			if seconds, _ := strconv.ParseUint(strings.Trim(value, `"`), 10, 64); seconds < minProfileAge {
				return false
			}
			lasts = true
		}
	}
	return public && lasts
}
