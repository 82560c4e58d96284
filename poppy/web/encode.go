package web

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"golang.org/x/net/html/charset"
)

// The encodings of a form.
const (
	urlEncoded    = "application/x-www-form-urlencoded"
	multipartForm = "multipart/form-data"
	plainText     = "text/plain"
)

// formCharset picks the first usable charset that a form accepts, or else its page's.
func formCharset(accepted, page string) string {
	for _, candidate := range append(strings.Fields(strings.ReplaceAll(accepted, ",", " ")), page) {
		if _, name := charset.Lookup(candidate); strings.HasPrefix(name, "utf-16") || name == "replacement" {
			break
		} else if name != "" {
			return name
		}
	}
	return "utf-8"
}

// asReceived returns entries as the site will read them. As from a browser, a
// character that the charset lacks arrives as a reference, such as "&#321;".
func asReceived(entries []entry, charsetName string) []entry {
	encoding, _ := charset.Lookup(charsetName)
	received := slices.Clone(entries)
	for i, e := range received {
		sent, _ := encoding.NewEncoder().String(e.Value) // [filledForm.request] reports a failure.
		received[i].Value, _ = encoding.NewDecoder().String(sent)
	}
	return received
}

// request returns what a browser would send for the form.
func (f *filledForm) request() (*operations.Request, error) {
	to := f.sendsTo()
	if to.url == nil || to.method == dialogMethod || to.url.Scheme != "https" || to.url.User != nil {
		return nil, fmt.Errorf("%w: it does not send to an HTTPS URL, and may work only by a script", ErrBadInput)
	}
	encoding, _ := charset.Lookup(f.charset)
	entries := f.entries()
	for i := range entries {
		for _, text := range []*string{&entries[i].Name, &entries[i].Value} {
			var err error
			if *text, err = encoding.NewEncoder().String(*text); err != nil {
				return nil, fmt.Errorf("%w: a value cannot be written in %s", ErrBadInput, f.charset)
			}
		}
	}

	u := *to.url
	u.Fragment, u.RawFragment = "", ""
	origin := "https://" + guard.Authority(f.page)
	request := &operations.Request{Method: to.method, Header: http.Header{"Referer": {origin + f.page.EscapedPath()}}}
	if to.method == http.MethodGet {
		u.RawQuery = encodeQuery(entries)
	} else {
		var contentType string
		contentType, request.Body = encodeBody(to.encoding, entries)
		request.Header.Set("Content-Type", contentType)
		request.Header.Set("Origin", origin)
	}
	request.URL = u.String()
	return request, nil
}

// encodeQuery keeps the entries in order, which url.Values does not.
func encodeQuery(entries []entry) string {
	pairs := make([]string, len(entries))
	for i, e := range entries {
		pairs[i] = url.QueryEscape(e.Name) + "=" + url.QueryEscape(e.Value)
	}
	return strings.Join(pairs, "&")
}

func (f *File) contentType() string {
	if len(f.Data) == 0 {
		return "application/octet-stream"
	}
	return cmp.Or(plaintext.Line(f.ContentType), mime.TypeByExtension(path.Ext(f.Name)), http.DetectContentType(f.Data))
}

// encodeBody ignores errors, since writing to a bytes.Buffer has none.
func encodeBody(encoding string, entries []entry) (contentType string, body []byte) {
	var out bytes.Buffer
	switch encoding {
	case plainText:
		for _, e := range entries {
			out.WriteString(e.Name + "=" + e.Value + "\r\n")
		}
	case multipartForm:
		parts := multipart.NewWriter(&out)
		for _, e := range entries {
			if e.file != nil {
				part, _ := parts.CreatePart(textproto.MIMEHeader{
					"Content-Disposition": {multipart.FileContentDisposition(e.Name, e.Value)}, "Content-Type": {e.file.contentType()},
				})
				_, _ = part.Write(e.file.Data)
			} else {
				_ = parts.WriteField(e.Name, e.Value)
			}
		}
		_ = parts.Close()
		encoding = parts.FormDataContentType()
	default:
		out.WriteString(encodeQuery(entries))
	}
	return encoding, out.Bytes()
}
