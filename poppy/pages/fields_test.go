package pages

import (
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy"
)

func flat(fields []Field) string {
	var parts []string
	for _, f := range fields {
		text := f.Label + "=" + f.Value
		if f.Fields != nil {
			text += "(" + flat(f.Fields) + ")"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, " ")
}

func TestFields_ShowAllThatIsSent(t *testing.T) {
	for _, c := range []struct {
		channel     poppy.Channel
		terms, want string
	}{
		{poppy.ChannelMCP, `{"server":"s","tool":"t","arguments": { "url": "u", "n": 1e999, "n": [true, {}] }}`, "URL=u N=1e999 N=(=true =)"},
		{
			poppy.ChannelAPI, `{"method":"POST","url":"https://a.example/?q=%zz","headers":{"Content-Type":"application/x-www-form-urlencoded","X-Pay":"1"},"body":"to=b%40c&to=d"}`,
			"Q=%zz X pay=1 To=b@c To=d",
		},
		{poppy.ChannelAPI, `{"body":"some text"}`, "Body=some text"},
		{poppy.ChannelWeb, `{"fields":[{"name":"s","value":"2","label":"Size","choice":"Large"},{"name":"ref","value":"x","hidden":true}]}`, "Size=Large (2) Ref=x"},
		{poppy.ChannelConversation, `{"message":{"text":"hi"}}`, "Message=(Text=hi)"},
		{"com.example.own", `{"method":"card","a":[[[[[[[1]]]]]]]}`, "Method=card A=(=(=(=(=(=(=[1]))))))"},
	} {
		if got := flat(fieldsOf(&poppy.Approval{Channel: c.channel, Terms: []byte(c.terms)})); got != c.want {
			t.Errorf("%s: got %s, want %s", c.terms, got, c.want)
		}
	}
}
