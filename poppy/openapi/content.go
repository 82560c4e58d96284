package openapi

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// content writes the body. It notes problems in b, and its result counts only if there are none.
func (b *builder) content(value any) (data []byte, mediaType string) {
	body := b.plan.body
	fields, _ := value.(map[string]any)
	switch body.kind {
	case jsonBody:
		return []byte(jsonText(value)), body.mediaType
	case formBody:
		return b.form(fields), body.mediaType
	case uploadBody, multipartBody:
		return b.multipart(fields)
	case textBody:
		text, _ := value.(string)
		return []byte(text), body.mediaType
	}
	file, mediaType := b.file(value, body.accepted, bodyArgument)
	return file.Data, mediaType
}

func (b *builder) form(fields map[string]any) []byte {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		n := b.plan.body.encodings.Get(name)
		e, value := readEncoding(n, inQuery, name), fields[name]
		if value == nil {
			continue
		}
		// With no style given, what is not a scalar goes as JSON.
		if cmp.Or(n.Get("style"), n.Get("explode"), n.Get("allowReserved")) == nil {
			var texts []any
			for _, item := range items(value, isJSON(n.Get("contentType").Text())) {
				text, _ := fieldText(item, n.Get("contentType").Text())
				texts = append(texts, text)
			}
			value = texts
		}
		b.checkSpread(e, value, func(key string) bool { return key != name && fields[key] != nil }, bodyArgument, name)
		if text, err := e.write(value); err != nil {
			b.problem(err.Error(), bodyArgument, name)
		} else if text != "" {
			pairs = append(pairs, text)
		}
	}
	return []byte(strings.Join(pairs, "&"))
}

// items returns the values that a field is repeated with.
func items(value any, asOne bool) []any {
	if list, ok := value.([]any); ok && !asOne {
		return list
	}
	return []any{value}
}

func fieldText(value any, declaredType string) (text, mediaType string) {
	if strings.ContainsAny(declaredType, "*,") || baseType(declaredType) == "" {
		declaredType = ""
	}
	text, scalar := scalarText(value)
	switch {
	case isJSON(declaredType):
		return jsonText(value), declaredType
	case scalar:
		return text, declaredType
	}
	return jsonText(value), "application/json"
}

type part struct {
	disposition, mediaType string
	data                   []byte
}

func (b *builder) multipart(fields map[string]any) (data []byte, mediaType string) {
	body := b.plan.body
	var texts, files []part
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if fields[name] == nil {
			continue
		}
		if strings.ContainsFunc(name, unicode.IsControl) {
			b.problem("must not have a control character in its name", bodyArgument, name)
		}
		declared := body.encodings.Get(name).Get("contentType").Text()
		listed := map[string]bool{}
		for i, item := range items(fields[name], isJSON(declared) && body.Fields[name] != schema.Files) {
			path := []string{bodyArgument, name}
			switch body.Fields[name] {
			case schema.Described:
				text, mediaType := fieldText(item, declared)
				texts = append(texts, part{`form-data; name="` + quotes.Replace(name) + `"`, mediaType, []byte(text)})
				continue
			case schema.Files:
				path = append(path, strconv.Itoa(i))
			}
			// Otherwise a short list could ask for any number of copies.
			fileName, _ := item.(string)
			if listed[fileName] {
				b.problem("names a file that the list has already", path...)
				continue
			}
			listed[fileName] = true
			file, mediaType := b.file(item, strings.FieldsFunc(declared, func(r rune) bool { return r == ',' }), path...)
			files = append(files, part{multipart.FileContentDisposition(name, file.baseName()), mediaType, file.Data})
		}
	}
	// Files go last, as servers that stream them expect.
	data, boundary := writeParts(append(texts, files...))
	return data, body.mediaType + "; boundary=" + boundary
}

var quotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// writeParts takes the parts' hash as the boundary. No part can hold that, and
// equal arguments give equal bytes, so a repeated request can be recognised.
func writeParts(parts []part) (data []byte, boundary string) {
	hash := sha256.New()
	for _, p := range parts {
		hash.Write([]byte(p.disposition + p.mediaType))
		hash.Write(p.data)
	}
	boundary = fmt.Sprintf("%x", hash.Sum(nil)[:20])

	// Nothing here can fail: the boundary is hexadecimal, and the writer is in memory.
	var buffer bytes.Buffer
	w := multipart.NewWriter(&buffer)
	_ = w.SetBoundary(boundary)
	for _, p := range parts {
		header := textproto.MIMEHeader{"Content-Disposition": {p.disposition}}
		if p.mediaType != "" {
			header.Set("Content-Type", p.mediaType)
		}
		content, _ := w.CreatePart(header)
		_, _ = content.Write(p.data)
	}
	_ = w.Close()
	return buffer.Bytes(), boundary
}

// file returns the file that an argument names, and the media type to send it as.
func (b *builder) file(value any, accepted []string, path ...string) (File, string) {
	name, ok := value.(string)
	if !ok {
		b.problem("must be the name of a file", path...)
		return File{}, ""
	}
	file, err := b.options.file(b.ctx, name)
	switch {
	case errors.Is(err, ErrNoFile):
		b.problem("names no file that the application has supplied", path...)
	case err != nil:
		b.err = cmp.Or(b.err, fmt.Errorf("opening the file %s: %w", plaintext.Quote(name), err))
	case file.ContentType != "" && baseType(file.ContentType) == "":
		b.problem("names a file whose content type is not a media type", path...)
	}
	file.Name = cmp.Or(file.Name, name)
	return file, file.mediaType(accepted)
}

// baseName keeps the application's folders to itself.
func (f File) baseName() string {
	return cmp.Or(plaintext.Line(f.Name[strings.LastIndexAny(f.Name, `/\`)+1:]), "file")
}

// mediaType returns the file's own type if the operation takes it. Otherwise a
// guessed type gives way to a listed one, and any type to plain bytes.
func (f File) mediaType(accepted []string) string {
	const plainBytes = "application/octet-stream"
	own := f.ContentType
	if dot := strings.LastIndexByte(f.Name, '.'); own == "" && dot >= 0 {
		own = mime.TypeByExtension(f.Name[dot:])
	}
	if own == "" {
		own = http.DetectContentType(f.Data)
	}
	fallback := ""
	for _, candidate := range accepted {
		base := baseType(candidate)
		family, isRange := strings.CutSuffix(base, "*")
		switch {
		case base == baseType(own) || base == "*/*" || isRange && strings.HasPrefix(baseType(own), family):
			return own
		case base == plainBytes, f.ContentType == "" && fallback == "" && base != "" && !isRange:
			fallback = strings.TrimSpace(candidate)
		}
	}
	return cmp.Or(fallback, own)
}
