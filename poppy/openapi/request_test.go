package openapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"
)

// withParameter has the operation "a", with one parameter p that takes any value.
func withParameter(t *testing.T, fields string) *Client {
	t.Helper()
	path := "/a"
	if strings.Contains(fields, "in: path") {
		path = "/a/{p}"
	}
	return client(t, `paths: {"`+path+`": {get: {operationId: a, parameters: [{name: p, `+fields+`}]}}}`)
}

// sent is all that a parameter can change.
func sent(req *http.Request) string {
	return strings.TrimSpace(req.URL.RequestURI() + " " + req.Header.Get("p") + req.Header.Get("Cookie"))
}

func TestParametersAreWrittenInTheirStyle(t *testing.T) {
	const list, object = `["a b","c"]`, `{"x":1,"y":true}`
	for _, test := range [][3]string{
		{"in: path", `"gid://shop/1"`, "/a/gid:%2F%2Fshop%2F1"},
		{"in: path", list, "/a/a%20b,c"},
		{"in: path", object, "/a/x,1,y,true"},
		{"in: path, explode: true", object, "/a/x=1,y=true"},
		{"in: path, style: label, explode: true", list, "/a/.a%20b.c"},
		{"in: path, style: matrix", `5`, "/a/;p=5"},
		{"in: path, style: matrix, explode: true", object, "/a/;x=1;y=true"},
		{"in: path, style: form", `5`, "/a/5"},
		{"in: query", `12345678901234567890`, "/a?p=12345678901234567890"},
		{"in: query", `5.0`, "/a?p=5"},
		{"in: query", `0.10`, "/a?p=0.10"},
		{"in: query", `""`, "/a?p="},
		{"in: query", list, "/a?p=a%20b&p=c"},
		{"in: query", object, "/a?x=1&y=true"},
		{"in: query, explode: false", list, "/a?p=a%20b,c"},
		{"in: query, explode: false", object, "/a?p=x,1,y,true"},
		{"in: query, style: spaceDelimited", `["a","b"]`, "/a?p=a%20b"},
		{"in: query, style: pipeDelimited", object, "/a?p=x%7C1%7Cy%7Ctrue"},
		{"in: query, style: pipeDelimited", `"a"`, "/a?p=a"},
		{"in: query, style: deepObject", `{"x":{"y":[1]},"z":null}`, "/a?p%5Bx%5D%5By%5D%5B0%5D=1"},
		{"in: query, content: {application/json: {}}", `{"a":[null]}`, "/a?p=%7B%22a%22%3A%5Bnull%5D%7D"},
		{"in: header", list, "/a a b,c"},
		{"in: cookie", list, "/a p=a%20b; p=c"},
		// What is absent or empty sends nothing.
		{"in: query", `null`, "/a"},
		{"in: query, explode: false", `[]`, "/a"},
		{"in: query", `{"x":null}`, "/a"},
		// Text stays text.
		{"in: query", `"a&admin=1#"`, "/a?p=a%26admin%3D1%23"},
		{"in: query", `{"a&x=":1}`, "/a?a%26x%3D=1"},
		{"in: query, explode: false", `{"a&x=":1}`, "/a?p=a%26x%3D,1"},
		{"in: query, allowReserved: true", `"a/b:c&d=%2F#"`, "/a?p=a/b:c%26d%3D%252F%23"},
		{"in: path, explode: true", `{"a/b?":1}`, "/a/a%2Fb%3F=1"},
		{"in: path", `"{p}?x#y"`, "/a/%7Bp%7D%3Fx%23y"},
		{"in: cookie", `"a; admin=1&b"`, "/a p=a%3B%20admin%3D1%26b"},
	} {
		req, _ := request(t, withParameter(t, test[0]), "a", `{"p":`+test[1]+`}`, nil)
		equal(t, test[0]+" "+test[1], sent(req), test[2])
	}
}

func TestValuesThatWouldChangeTheRequestAreRefused(t *testing.T) {
	for fields, values := range map[string][]string{
		"in: path":                     {`".."`, `"."`, `""`, `"../admin"`, `"%2e%2e"`, `"a\u0000"`, `null`, `[]`, `[null]`, `{"a/../b":1}`},
		"in: path, explode: true":      {`{"a/../b":1}`},
		"in: path, style: label":       {`"."`, `""`},
		"in: header":                   {`"a\r\nAuthorization: b"`, `{"a\n":1}`, `["\u0000"]`},
		"in: query":                    {`[null]`, `[[1]]`, `{"a":{"b":1}}`},
		"in: query, required: true":    {`null`, `[]`},
		"in: query, style: deepObject": {`{"a][admin":1}`, `{"a":[null]}`},
	} {
		for _, value := range values {
			equal(t, fields+" "+value, problems(t, withParameter(t, fields), "a", `{"p":`+value+`}`, nil), "/p")
		}
	}
}

func TestAnObjectCannotSetAnotherParameter(t *testing.T) {
	c := client(t, `paths: {"/a?kind=old book": {get: {operationId: a, parameters: [{name: filter, in: query}, {name: limit, in: query, schema: {maximum: 5}}]}}}`)
	equal(t, "problems", problems(t, c, "a", `{"filter":{"limit":999,"kind":"any","colour":"red"}}`, nil), "/filter/kind /filter/limit")
	req, _ := request(t, c, "a", `{"filter":{"colour":"red"}}`, nil)
	equal(t, "URL", sent(req), "/a?kind=old%20book&colour=red")
}

const order = `
servers: [{url: "http://localhost"}, {url: "https://{region}.shop.example/v1/", variables: {region: {default: eu, enum: [us]}}}]
paths:
  /orders/{id}/{part}.json:
    parameters: [{name: id, in: path, schema: {type: string}}, {name: note, in: header, required: true}]
    put:
      operationId: a
      parameters:
        - {name: id, in: query, schema: {type: integer}}
        - {name: body, in: query}
        - {name: Note, in: header, schema: {pattern: "^[a-z]+$"}}
        - {name: Idempotency-Key, in: header, required: true}
      requestBody: {content: {application/json: {schema: {required: [count], properties: {count: {type: integer}}}}}}
      responses: {200: {content: {application/vnd.shop+json: {}}}}`

func TestArgumentsMayBeJSONAMapOrAStruct(t *testing.T) {
	type body struct {
		Count uint64 `json:"count"`
	}
	c := client(t, order)
	for _, args := range []any{
		json.RawMessage("\ufeff" + `{"id":"7","part":"x","query_id":8,"query_body":"b","body":{"count":18446744073709551615}}`),
		map[string]any{"id": "7", "part": "x", "query_id": 8, "query_body": "b", "body": body{1<<64 - 1}},
		struct {
			ID    string  `json:"id"`
			Part  string  `json:"part"`
			Other int     `json:"query_id"`
			Query string  `json:"query_body"`
			Note  *string `json:"Note"`
			Body  body    `json:"body"`
		}{"7", "x", 8, "b", nil, body{1<<64 - 1}},
	} {
		req, err := c.NewRequest(t.Context(), "a", args, nil)
		if err != nil {
			t.Fatal(err)
		}
		var content strings.Builder
		_ = req.Write(&content)
		equal(t, "URL", req.URL, "https://eu.shop.example/v1/orders/7/x.json?id=8&body=b")
		equal(t, "body", strings.HasSuffix(content.String(), `{"count":18446744073709551615}`), true)
		equal(t, "Accept", req.Header.Get("Accept"), "application/vnd.shop+json, */*;q=0.5")
	}
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	c := client(t, order)
	const args = `{"id":"..","query_id":"hunter2","Note":"hunter2","Idempotency-Key":"hunter2\n","colour":1,"body":{"count":1.5}}`
	equal(t, "problems", problems(t, c, "a", args, nil), "/Idempotency-Key /Note /body/count /colour /id /part /query_id")
	_, err := c.NewRequest(t.Context(), "a", []byte(args), nil)
	if text := err.Error(); strings.Contains(text, "hunter2") || !strings.Contains(text, "a at shop.example") || !strings.Contains(text, "part: is required") {
		t.Errorf("the error is %q", text)
	}
	for _, malformed := range []string{`[]`, `"id"`, `{"id":`, `{"id":"1","id":"2"}`} {
		equal(t, malformed, problems(t, c, "a", malformed, nil), "")
	}
}

func TestARequiredIdempotencyKeyIsNewForEachCall(t *testing.T) {
	c := client(t, order)
	key := func(more string) string {
		req, _ := request(t, c, "a", `{"id":"7","part":"x"`+more+`}`, nil)
		return req.Header.Get("Idempotency-Key")
	}
	if first, second := key(""), key(""); first == "" || first == second {
		t.Errorf("the keys are %q and %q", first, second)
	}
	equal(t, "a given key", key(`,"Idempotency-Key":"mine"`), "mine")
}

func TestOnlyAListedServerCanBeChosen(t *testing.T) {
	c := client(t, order)
	equal(t, "servers", operation(t, c, "a").Servers(), "[https://eu.shop.example/v1/ https://us.shop.example/v1/]")
	req, _ := request(t, c, "a", `{"id":"7","part":"x"}`, &CallOptions{Server: "https://us.shop.example/v1", Header: http.Header{"accept": {"text/csv"}}})
	equal(t, "request", fmt.Sprint(req.URL, req.Header["Accept"]), "https://us.shop.example/v1/orders/7/x.json [text/csv]")
	if _, err := c.NewRequest(t.Context(), "a", nil, &CallOptions{Server: "https://evil.example"}); err == nil || !strings.Contains(err.Error(), "not among") {
		t.Errorf("got %v", err)
	}
}

// Whatever text an argument holds, a server reads it as that one value.
func FuzzAValueStaysOneValue(f *testing.F) {
	for _, seed := range []string{"a b", "x&other=1#", "a/b?c;d", "%2e%2E", "é+|[]", "a\r\nb: c"} {
		f.Add(seed)
	}
	c, err := loadTexts(f, map[string]string{origin: `openapi: 3.1.0
paths: {"/a/{p}/b": {post: {operationId: a, requestBody: {content: {application/x-www-form-urlencoded: {}}}, parameters: [
  {name: q, in: query}, {name: r, in: query, allowReserved: true}, {name: d, in: query, style: deepObject}, {name: c, in: cookie}]}}}`})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, v string) {
		args := map[string]any{"p": v, "q": []string{v, v}, "r": v, "d": map[string]string{v: v}, "c": v, "body": map[string]string{v: v}}
		req, err := c.NewRequest(t.Context(), "a", args, nil)
		if err != nil || !utf8.ValidString(v) {
			return
		}
		segments := strings.Split(req.URL.EscapedPath(), "/")
		if err := req.ParseForm(); err != nil || len(segments) != 4 || len(req.Cookies()) != 1 {
			t.Fatalf("%s with the cookies %v: %v", req.URL, req.Cookies(), err)
		}
		inPath, _ := url.PathUnescape(segments[2])
		inCookie, _ := url.QueryUnescape(req.Cookies()[0].Value)
		equal(t, "the path and the cookie", []string{inPath, inCookie}, []string{v, v})
		equal(t, "the query", req.URL.Query().Encode(), url.Values{"q": {v, v}, "r": {v}, "d[" + v + "]": {v}}.Encode())
		equal(t, "the body", req.PostForm.Encode(), url.Values{v: {v}}.Encode())
	})
}
