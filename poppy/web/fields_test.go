package web

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func parseForm(t *testing.T, controls string) *Form {
	t.Helper()
	return parse(t, "<form>"+controls+"</form>").Forms[0]
}

func TestForm_SearchNeedsEvidence(t *testing.T) {
	for controls, want := range map[string]bool{
		`<input name=q>`:                    true,
		`<input name=s><button>Go</button>`: true,
		`<input name=ort><input type=date name=tag><button>Suchen</button>`:     true,
		`<input type=search name=x><button>Etsi</button>`:                       true,
		`<select name=sort_by><option>price</select>`:                           true,
		`<input name=number><button>Track my order</button>`:                    true,
		`<input type=hidden name=termin value=7><button>Stornieren</button>`:    false,
		`<input name=nom><button>Réserver</button>`:                             false,
		`<input name=q><button>予約する</button>`:                                   false,
		`<input name=name><input type=submit>`:                                  false,
		`<input name=name><button>Join the waitlist</button>`:                   false,
		`<input type=radio name=s value=1><button>OK</button>`:                  false,
		`<input name=q><button>Find and cancel</button>`:                        false,
		`<input name=q><button>Search</button><button name=x>Löschen</button>`:  false,
		`<input type=hidden name=id value=1><button><img src=bin.png></button>`: false,
		`<div hidden><input name=q><button>Delete</button></div>`:               false,
	} {
		if got := parseForm(t, controls).Search; got != want {
			t.Errorf("%s: Search is %t", controls, got)
		}
	}
}

func TestForm_LeftToTheUserInAnyLanguage(t *testing.T) {
	for _, controls := range []string{
		`<label>Kreditkartennummer <input name=a></label>`, `Contraseña: <input name=a>`, `<input name=a placeholder="Numéro de carte">`,
		`<input name=a aria-label="カード番号を入力">`, `<input name=a><button>Se connecter</button>`,
		`<input name=a><div class=cf-turnstile></div>`, `<button data-sitekey=k>Send</button>`, `<img src=c.png><input name=captcha_code>`,
		`<div hidden><input type=hidden name=_wpcf7_recaptcha_response></div>`,
	} {
		if parseForm(t, controls).UserStep != Submission {
			t.Errorf("%s is the agent's to send", controls)
		}
	}
}

func TestForm_TrapsAreHidden(t *testing.T) {
	const sheet = `<style>@media print{p{color:red} .opt{display:none}} .away{position:absolute;left:-9000px} form .x1{display:none!important}</style>`
	for controls, want := range map[string]string{
		`<div style="display:none"><label>Website <input name=t></label></div>`:            "a",
		`<div style="position:absolute; left:-5000px"><input name=t><input name=u></div>`:  "a",
		`<p class=away><input name=t required>`:                                            "a",
		`<p class=x1><textarea name=t></textarea>`:                                         "a",
		`<p class=hidden><input name=t>`:                                                   "a",
		`<li class="gfield gform_validation_container"><input name=t>`:                     "a",
		`<input name=t tabindex=-1 autocomplete=off>`:                                      "a",
		`<input type=checkbox name=botcheck style="display:none">`:                         "a",
		`<div hidden><input name=csrf value=x><input name=b><input name=c></div>`:          "a b c",
		`<div hidden><input name=b><button>Send</button></div>`:                            "a b",
		`<p class=opt><input name=b><p style="left:-100%"><input name=c>`:                  "a b c",
		`<div hidden><input name=b required></div>`:                                        "a b",
		`<div class="hidden md:block"><input name=b></div>`:                                "a b",
		`<input type=checkbox name=b style="display:none"><select name=c hidden></select>`: "a b c",
		`<label class=sr-only for=b>B</label><input id=b name=b><input name=hp>`:           "a b hp",
	} {
		var names []string
		for _, field := range parseForm(t, sheet+"<input name=a>"+controls).Fields {
			names = append(names, field.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %q, want %q", controls, got, want)
		}
	}
	closed := parse(t, `<dialog><form><label>Name <input name=a></label><button>Book</button></form></dialog>`).Forms[0]
	if len(closed.Fields) != 1 || closed.Fields[0].Label != "Name" || closed.Buttons[0].Label != "Book" {
		t.Errorf("in a closed dialog: %+v", closed)
	}
}

func TestForm_LabelsFromThePage(t *testing.T) {
	for controls, want := range map[string]string{
		`<p>Email *<br><input name=a><input name=b>`:                                                                                                                  "Email *[];[];",
		`<table><tr><td>Guests<td><input name=a><tr><td><b>Day</b>:<td><input name=b></table>`:                                                                        "Guests[];Day:[];",
		`<p id=l>Town</p><p>Any<input name=a aria-labelledby=l>`:                                                                                                      "Town[];",
		`<input id=a name=a><label for=a>One</label><input name=b>`:                                                                                                   "One[];[];",
		`<p>When?<p><input type=radio name=a value=1> Early <input type=radio name=a value=2> <b>Late</b><input name=b>`:                                              "When?[{1 Early} {2 Late}];[];",
		`Early <input type=radio name=a value=1> Late <input type=radio name=a value=2>`:                                                                              "[{1 } {2 }];",
		`<fieldset><legend>Topic</legend><p>Pick one<p><label>A<input type=radio name=a value=1></label><label>B<input type=radio name=a value=2></label></fieldset>`: "Topic[{1 A} {2 B}];",
		`<label for=a0>Size:</label><div><label for=a0><input type=radio name=a id=a0 value=1> S</label><label><input type=radio name=a value=2> M</label></div>`:     "Size:[{1 S} {2 M}];",
		`<select name=a><optgroup label=Mon><option value=1>9:00<optgroup label=Tue><option value=2>9:00</select>`:                                                    "[{1 Mon > 9:00} {2 Tue > 9:00}];",
	} {
		var got string
		for _, field := range parseForm(t, controls).Fields {
			got += fmt.Sprintf("%s%v;", field.Label, field.Options)
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", controls, got, want)
		}
	}
}

func TestFill_RefusesWhatABrowserCannotSend(t *testing.T) {
	const slots = `<select name=a><optgroup label=Mon><option value=1>9:00<option value=3>10:00<optgroup label=Tue><option value=2>9:00</select>`
	for _, c := range []struct{ control, good, bad, cause string }{
		{`<input name=a type=date>`, "2031-02-28", "next Friday", "2030-12-31"},
		{`<input name=a type=date>`, "", "2031-02-30", "2030-12-31"},
		{`<input name=a type=date min=2031-01-01>`, "2031-01-01", "2030-12-31", "below"},
		{`<input name=a type=time min=22:00 max=02:00>`, "23:30", "3pm", "15:30"},
		{`<input name=a type=number max=10>`, "9", "11", "above"},
		{`<input name=a type=number>`, "1.5", "1,5", "1.5"},
		{`<input name=a type=email>`, "a@b.example", "Kim", "email address"},
		{`<textarea name=a maxlength=3></textarea>`, "äöü", "four", "at most 3"},
		{slots, "tue > 9:00", "9:00", "several options"},
		{slots, "10:00", "11:00", "not among"},
	} {
		form := parseForm(t, c.control)
		if _, err := fill(form, Input{Values: url.Values{"a": {c.good}}}); err != nil {
			t.Errorf("%s, %q: %v", c.control, c.good, err)
		}
		if _, err := fill(form, Input{Values: url.Values{"a": {c.bad}}}); !errors.Is(err, ErrBadInput) || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s, %q: %v", c.control, c.bad, err)
		}
	}
}

func TestText_Symbols(t *testing.T) {
	checkTexts(t, map[string][2]string{
		"icons in cells": {`<table><tr><td><i class="fa fa-check"></i><td><svg aria-label=No></svg><td><svg><title>Extra</title></svg><td><span class=icon-check></span><td><svg></svg></table>`, "✓ | No | Extra | ✓ |"},
		"in a list":      {`<li><i class="bi bi-x-circle"></i>Parking<li><button><i class="fa fa-check"></i>Save</button>`, "- ✗ Parking\n- Save"},
		"a mail address": {`<a href="/cdn-cgi/l/email-protection#016041632f62"><span data-cfemail=016041632f62>[email protected]</span></a>`, "a@b.c (mailto:a@b.c)"},
		"old prices":     {`<p class=has-old-price><b class=product__price--old>9</b> 8 <b class=compare-at-price>7</b> 6 <b data-a-strike=true>5</b> <b class=gold-price>4</b>`, "~~9~~ 8 ~~7~~ 6 ~~5~~ 4"},
	})
}

func TestPage_PlainHTTPLinksToItsOwnHost(t *testing.T) {
	page := parse(t, `<meta http-equiv=refresh content="0;http://www.shop.example/a"><a href=http://shop.example/b>B</a><a href=http://other.example/>C</a>`)
	if len(page.Links) != 2 || page.Links[0].URL != "https://www.shop.example/a" || page.Links[1].URL != "https://shop.example/b" {
		t.Errorf("got %+v", page.Links)
	}
}
