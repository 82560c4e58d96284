package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A bodyKind is a way to send a body. Of those that an operation takes, the earliest is used.
type bodyKind int

const (
	uploadBody bodyKind = iota // multipart with files, which no other kind could carry
	jsonBody
	formBody
	multipartBody
	textBody
	binaryBody
)

// A body is the argument that is sent as the request's content.
type body struct {
	schema.Argument
	kind      bodyKind
	mediaType string
	accepted  []string     // every media type that takes a binaryBody, ranges included
	encodings *apidoc.Node // of a form's fields
	// takesString means that the schema names that type, or lists values.
	takesString bool
}

func (r *reader) body(n *apidoc.Node) (*body, error) {
	n, err := r.doc.Follow(n)
	if err != nil {
		return nil, err
	}
	var best *body
	var binaryTypes []string
	for mediaType, media := range n.Get("content").Members() {
		b, unusable := r.media(mediaType, media)
		switch {
		case r.stepsLeft < 0:
			return nil, errors.New("it is too large")
		case unusable != nil:
			err = cmp.Or(err, unusable)
			continue
		case b.kind == binaryBody:
			binaryTypes = append(binaryTypes, b.mediaType)
		}
		if best == nil || b.kind < best.kind || b.kind == best.kind && b.mediaType == "application/json" {
			best = b
		}
	}
	if best == nil {
		if err == nil && n.Get("required").True() {
			err = errors.New("it is required, and has no media type")
		}
		return nil, err
	}
	best.Name, best.Required, best.accepted = bodyArgument, n.Get("required").True(), binaryTypes
	best.Description = plaintext.Shorten(n.Get("description").Text(), maxDescription)
	if best.kind == textBody {
		best.Description = strings.TrimSpace("The whole body, as " + best.mediaType + ". " + best.Description)
	}
	return best, nil
}

func (r *reader) media(mediaType string, media *apidoc.Node) (*body, error) {
	r.spend(8)
	base := baseType(mediaType)
	if base == "" {
		return nil, fmt.Errorf("%s is not a media type", plaintext.Quote(mediaType))
	}
	b := &body{mediaType: mediaType, encodings: media.Get("encoding"), Argument: schema.Argument{Schema: media.Get("schema")}}
	if err := r.schemas.Add(b.Schema, r.spend); err != nil {
		return nil, err
	}
	family := r.family(b.Schema)
	b.takesString = family.HasType("string") || family.Get("enum") != nil || family.Get("const") != nil
	isForm := base == "application/x-www-form-urlencoded"
	switch {
	case isForm || strings.HasPrefix(base, "multipart/"):
		if family.Get("type") != nil && !family.HasType("object") || base == "multipart/*" {
			return nil, fmt.Errorf("%s needs an object, whose properties name the fields", base)
		}
		b.kind, b.Fields = formBody, map[string]schema.Shape{}
		if !isForm {
			b.kind, b.mediaType = multipartBody, base
			r.fileFields(b, family)
			if len(b.Fields) > 0 {
				b.kind = uploadBody
			}
		}
	case isJSON(base):
		b.kind, b.MergePatch = jsonBody, strings.HasSuffix(base, "merge-patch+json")
		if strings.Contains(base, "*") {
			b.mediaType = "application/json"
		}
	case family.IsBinary():
		b.kind, b.Shape = binaryBody, schema.File
	case (base == "*/*" || base == "application/*") && b.Schema != nil:
		b.kind, b.mediaType = jsonBody, "application/json"
	case isText(base):
		b.kind, b.mediaType = textBody, strings.Replace(mediaType, "*", "plain", 1)
		if b.Schema.Get("type").Text() != "string" {
			b.Shape = schema.Text
		}
	default:
		b.kind, b.Shape = binaryBody, schema.File
	}
	return b, nil
}

func (r *reader) family(n *apidoc.Node) schema.Family {
	family := r.schemas.Family(n)
	r.spend(len(family))
	return family
}

// fileFields finds the fields of a multipart body that hold files.
func (r *reader) fileFields(b *body, whole schema.Family) {
	for _, part := range whole {
		for name, property := range part.Get("properties").Members() {
			if r.stepsLeft < 0 {
				return
			}
			family, shape := r.family(property), schema.File
			if family.Get("readOnly").True() {
				continue
			}
			if family.HasType("array") {
				family, shape = r.family(family.Get("items")), schema.Files
			}
			// In 3.1 a part with no type is raw bytes.
			partType := b.encodings.Get(name).Get("contentType").Text()
			untyped := len(family) == 1 && family.Get("type") == nil && family.Get("properties") == nil && !isJSON(partType)
			if family.IsBinary() || untyped && (partType != "" || family[0].Len() == 0 && !r.doc.Is30()) {
				b.Fields[name] = shape
			}
		}
	}
}

// baseType returns a media type in lower case without parameters, or "" if it is none.
func baseType(mediaType string) string {
	if len(mediaType) > maxName || !httpguts.ValidHeaderFieldValue(mediaType) {
		return ""
	}
	base, _, err := mime.ParseMediaType(mediaType)
	if err != nil || !strings.Contains(base, "/") {
		return ""
	}
	return base
}

func isJSON(mediaType string) bool {
	base := baseType(mediaType)
	return strings.HasSuffix(base, "/json") || strings.HasSuffix(base, "+json")
}

func isText(base string) bool {
	_, subtype, _ := strings.Cut(base, "/")
	switch strings.TrimPrefix(subtype, "x-") {
	case "xml", "yaml", "graphql", "ndjson", "jsonl", "jwt", "sql":
		return true
	}
	return strings.HasPrefix(base, "text/") || strings.HasSuffix(base, "+xml") || strings.HasSuffix(base, "+yaml")
}
