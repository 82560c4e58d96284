package approvals

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strings"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

// Summary tells the User why they are asked to confirm something. It has none of
// the Company's words. final says that it may not be undoable.
func Summary(company string, final bool) string {
	summary := "Your assistant wants to send this to " + company + ", exactly as shown."
	if final {
		summary += "\nIt may take effect at once, and nothing says that it can be undone."
	}
	return summary
}

// A shownRequest is the terms of a confirmation: all that the caller put in an
// HTTP request. It is read back from the request itself, so the two cannot differ.
type shownRequest struct {
	Method  string            `json:"method"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
	// At most one of the rest is set.
	Body  json.RawMessage `json:"body,omitempty"`
	Parts []shownPart     `json:"parts,omitempty"`
	File  *shownFile      `json:"file,omitempty"`
}

type shownPart struct {
	Name        string     `json:"name"`
	ContentType string     `json:"content_type,omitempty"`
	Text        *string    `json:"text,omitempty"`
	File        *shownFile `json:"file,omitempty"`
}

type shownFile struct {
	Name   string `json:"name,omitempty"`
	Size   int    `json:"size"`
	SHA256 string `json:"sha256"`
}

func showFile(name string, data []byte) *shownFile {
	return &shownFile{Name: name, Size: len(data), SHA256: fmt.Sprintf("%x", sha256.Sum256(data))}
}

// maxShownBody is the longest body that is shown as it is. It is past what a model
// can write by default, so a longer one is a file of the application's.
const maxShownBody = 2 << 20

// ShowRequest returns the terms of an HTTP request's confirmation. fileName is set
// if the whole body is a file.
func ShowRequest(r *operations.Request, fileName string) json.RawMessage {
	shown := shownRequest{Method: r.Method, URL: r.URL, Headers: map[string]string{}}
	for name, values := range r.Header {
		shown.Headers[name] = strings.Join(values, ", ")
	}
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if fileName != "" {
		shown.File = showFile(fileName, r.Body)
		return plaintext.SpelledOut(shown)
	}
	if strings.HasPrefix(mediaType, "multipart/") {
		shown.Parts = showParts(r.Body, parameters["boundary"])
	}
	switch {
	case shown.Parts != nil, len(r.Body) == 0:
	case !isShownText(r.Body):
		shown.File = showFile("", r.Body)
	case strings.HasSuffix(mediaType, "json") && strictjson.Check(r.Body) == nil:
		shown.Body = r.Body
	default:
		shown.Body = plaintext.SpelledOut(string(r.Body))
	}
	return plaintext.SpelledOut(shown)
}

func isShownText(data []byte) bool { return len(data) <= maxShownBody && utf8.Valid(data) }

// showParts returns nil unless it can read all of the body.
func showParts(body []byte, boundary string) []shownPart {
	var parts []shownPart
	for reader := multipart.NewReader(bytes.NewReader(body), boundary); ; {
		part, err := reader.NextRawPart()
		if errors.Is(err, io.EOF) {
			return parts
		}
		if err != nil {
			return nil
		}
		hash := sha256.New()
		data, err := io.ReadAll(io.TeeReader(io.LimitReader(part, maxShownBody+1), hash))
		rest, restErr := io.Copy(hash, part)
		if err != nil || restErr != nil {
			return nil
		}
		shown := shownPart{Name: part.FormName(), ContentType: part.Header.Get("Content-Type")}
		if part.FileName() != "" || !isShownText(data) {
			shown.File = &shownFile{Name: part.FileName(), Size: len(data) + int(rest), SHA256: fmt.Sprintf("%x", hash.Sum(nil))}
		} else {
			shown.Text = new(string(data))
		}
		parts = append(parts, shown)
	}
}
