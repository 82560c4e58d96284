package openapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
)

func withContent(t *testing.T, content string) *Client {
	t.Helper()
	return client(t, `paths: {/a: {post: {operationId: a, requestBody: {content: {`+content+`}}}}}`)
}

var photo = &CallOptions{Files: []File{{Name: "photo.png", Data: []byte("PNG\x00")}}}

func TestBodiesAreWrittenInTheirMediaType(t *testing.T) {
	const form = "application/x-www-form-urlencoded"
	for _, test := range [][3]string{
		{"application/xml: {}, application/json: {}", `{"b":"<&>","a":null}`, `application/json {"a":null,"b":"<&>"}`},
		{"application/merge-patch+json: {}", `[1]`, `application/merge-patch+json [1]`},
		{"'*/*': {schema: {type: object}}", `{}`, `application/json {}`},
		{"application/json: {}", `null`, ` `},
		{form + ": {}", `{"a&":"b c&","l":[1,2],"o":{"x":1},"n":null}`, form + ` a%26=b%20c%26&l=1&l=2&o=%7B%22x%22%3A1%7D`},
		{form + ": {encoding: {o: {style: deepObject}, l: {explode: false}}}", `{"l":[1,2],"o":{"x":1}}`, form + ` l=1,2&o%5Bx%5D=1`},
		{"text/plain: {schema: {type: string}}", `"hello"`, `text/plain hello`},
		{"application/xml: {schema: {type: object}}", `"<a/>"`, `application/xml <a/>`},
		{"application/octet-stream: {}", `"photo.png"`, "application/octet-stream PNG\x00"},
		{"image/jpeg: {}, image/png: {}", `"photo.png"`, "image/png PNG\x00"},
		{"'image/*': {schema: {type: string, format: binary}}", `"photo.png"`, "image/png PNG\x00"},
	} {
		c := withContent(t, test[0])
		req, body := request(t, c, "a", `{"body":`+test[1]+`}`, photo)
		equal(t, test[0], req.Header.Get("Content-Type")+" "+body, test[2])
		equal(t, test[0]+" uploads", operation(t, c, "a").Uploads, strings.Contains(body, "PNG"))
	}
}

const upload = `application/json: {}, multipart/form-data: {schema: {allOf: [{properties: {
  cover: {anyOf: [{type: string, format: binary}, {type: "null"}]},
  pages: {type: array, items: {contentMediaType: image/png}},
  title: {type: string}}}]}}`

func TestMultipartBodiesCarryFieldsAndFiles(t *testing.T) {
	c := withContent(t, upload)
	opts := &CallOptions{Files: photo.Files, OpenFile: func(_ context.Context, name string) (File, error) {
		return File{Name: "/home/alice/" + name + "\"\r\nX: y", ContentType: "application/pdf", Data: []byte("PDF")}, nil
	}}
	const args = `{"body":{"title":"photo.png","cover":"photo.png","pages":["scan"],"tags":[1,2],"meta":{"a":1}}}`
	req, body := request(t, c, "a", args, opts)
	parts, err := req.MultipartReader()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for p, err := parts.NextPart(); err == nil; p, err = parts.NextPart() {
		data, _ := io.ReadAll(p)
		got = append(got, fmt.Sprintf("%s|%s|%s|%s", p.FormName(), p.FileName(), p.Header.Get("Content-Type"), data))
	}
	equal(t, "parts", got, []string{
		`meta||application/json|{"a":1}`, "tags|||1", "tags|||2", "title|||photo.png",
		"cover|photo.png|image/png|PNG\x00", `pages|scan" X: y|application/pdf|PDF`,
	})
	if _, again := request(t, c, "a", args, opts); again != body || strings.Contains(body, "alice") || !operation(t, c, "a").Uploads {
		t.Errorf("the body is %q, then %q", body, again)
	}
}

func TestFilesComeOnlyFromTheApplication(t *testing.T) {
	c := withContent(t, upload)
	equal(t, "paths", problems(t, c, "a", `{"body":{"cover":"content_test.go","pages":["photo.png","./photo.png",3],"a\nb":1}}`, photo),
		"/body/a\nb /body/cover /body/pages/1 /body/pages/2")
	equal(t, "binary", problems(t, withContent(t, "image/png: {}"), "a", `{"body":"content_test.go"}`, nil), "/body")

	broken := errors.New("the disk is gone")
	opts := &CallOptions{OpenFile: func(context.Context, string) (File, error) { return File{}, broken }}
	if _, err := c.NewRequest(t.Context(), "a", []byte(`{"body":{"cover":"x"}}`), opts); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestAListNamesEachFileOnce(t *testing.T) {
	const args = `{"body":{"cover":"photo.png","pages":["photo.png","photo.png"]}}`
	equal(t, "at fault", problems(t, withContent(t, upload), "a", args, photo), "/body/pages/1")
}
