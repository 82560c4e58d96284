package pages

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMarkdown_OnlyWhatOperationsAllows(t *testing.T) {
	for text, want := range map[string]string{
		"**a** *b*\n\n- c":            "<p><strong>a</strong> <em>b</em></p>\n<ul>\n<li>c</li>\n</ul>\n",
		strings.Repeat("- ", 9) + "a": `<p class="lines">- - - - - - - - - a</p>`,
		"[a](javascript:b) ![c](d)":   "<p>[a](javascript:b) ![c](d)</p>\n",
		"<b>a</b>\n# b\n[c]: d":       "<p>&lt;b&gt;a&lt;/b&gt;<br>\n# b<br>\n[c]: d</p>\n",
		"&#x202e;001 &lt;i&gt;&#27;":  "<p>[U+202E]001 &lt;i&gt;[U+001B]</p>\n",
	} {
		if got := string(markdownHTML(text)); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestMarkdown_LosesNoWord(t *testing.T) {
	allowed := regexp.MustCompile(`^</?(p|p class="lines"|br|em|strong|ul|li|pre|code|ol( start="\d+")?)>$`)
	pieces := []string{"Q", "Q", " ", "    ", "\t", "\n", "\n\n", "*", "_", "- ", "2. ", "> ", "#", "```", "<", ">", "<!--", "[", "]", "(", ")", ": ", "!", "\\", "---"}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 40).Draw(t, "pieces"), "")
		made := markdownHTML(text)
		for _, found := range tag.FindAllString(string(made), -1) {
			if !allowed.MatchString(found) {
				t.Fatalf("%q gave %s", text, found)
			}
		}
		if strings.Count(textOf(made), "Q") != strings.Count(text, "Q") {
			t.Fatalf("%q gave %q", text, made)
		}
	})
}

func TestActionTitle(t *testing.T) {
	for action, want := range map[string]string{
		"cancelOrder": "Cancel order", "poppy_send_message": "Send message",
		"POST https://api.shop.example/api/v1/orders/Ab_1/cancel": "Orders › Ab_1 › cancel",
		"DELETE https://api.shop.example/":                        "Delete: api.shop.example",
	} {
		if got := actionTitle(action); got != want {
			t.Errorf("%s: got %q, want %q", action, got, want)
		}
	}
}
