package web

import (
	"slices"
	"strings"
	"testing"
)

func checkTexts(t *testing.T, cases map[string][2]string) {
	t.Helper()
	for name, c := range cases {
		if got := parse(t, c[0]).Text; got != c[1] {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, c[1])
		}
	}
}

func TestText_Tables(t *testing.T) {
	const head, headings = "<table><tr><th>A<th>B<th>C", "A | B | C\n"
	checkTexts(t, map[string][2]string{
		"empty cells":        {head + "<tr><td>1<td><td>3<tr><td>&nbsp;<td>2<td>", headings + "1 |  | 3\n| 2 |"},
		"a short row":        {head + "<tr><td>1", headings + "1 |  |"},
		"colspan":            {head + "<tr><td colspan=2>1<td>3<tr><td>1<td colspan='100%'>2", headings + "1 | 1 | 3\n1 | 2 | 2"},
		"a note across":      {head + "<tr><td colspan=9>Closed", headings + "Closed"},
		"rowspan":            {head + "<tr><td rowspan=2>1<td>2<td rowspan=3>3<tr><td>5<tr><td>7", headings + "1 | 2 | 3\n1 | 5 | 3\n7 |  | 3"},
		"both":               {head + "<tr><td rowspan=2 colspan=2>1<td>3<tr><td>6", headings + "1 | 1 | 3\n1 | 1 | 6"},
		"rowspan of a group": {head + "<tbody><tr><td rowspan=0>1<td>2<tr><td>5<tbody><tr><td>7<td>8", headings + "1 | 2 |\n1 | 5 |\n7 | 8 |"},
		"blocks":             {head + "<tr><td><p>1<p>one<td><div>2</div><td>3<br>three", headings + "1; one | 2 | 3; three"},
		"a bar":              {head + "<tr><td>1|one<td>2<td>3", headings + "1¦one | 2 | 3"},
		"a table in a cell":  {head + "<tr><td>1<td><table><tr><td>x<td>y<tr><td>z<td>w</table><td>3", headings + "1 | x ¦ y; z ¦ w | 3"},
		"hidden cells":       {head + "<tr><td hidden>0<td>1<td style='visibility:hidden'>2<td>3<tr hidden><td>4", headings + "1 |  | 3"},
		"a table for layout": {"<table><tr><td><h1>Menu</h1><p>Home<td>" + head + "<tr><td>1<td><td>3</table></table>", "# Menu\nHome\n" + headings + "1 |  | 3"},
		"a caption":          {"<table><caption>Fares</caption><tr><td>1<td>2</table>After", "Fares\n1 | 2\nAfter"},
		"ARIA": {"<div role=table><div role=row><div role=columnheader>A</div><div role=columnheader>B</div></div>" +
			"<div role=row><div role=cell></div><div role=cell>2</div></div></div>", "A | B\n| 2"},
	})
}

func TestText_MarkupOfNumbers(t *testing.T) {
	checkTexts(t, map[string][2]string{
		"elements":       {"<del>1</del> 2 <s>3</s> 4 <strike>5</strike><ins>6</ins>", "~~1~~ 2 ~~3~~ 4 ~~5~~6"},
		"in parts":       {"<del><b>$</b>59 <i>each</i></del> $44", "~~$59 each~~ $44"},
		"across blocks":  {"<del><p>59<p>60</del>", "~~59~~\n~~60~~"},
		"inline style":   {"<span style='TEXT-DECORATION: red Line-Through'>59</span> <span style='text-decoration-line:line-through'>EUR</span> 44", "~~59 EUR~~ 44"},
		"a usual class":  {"<span class='a line-through'>59</span> <span class='hover:line-through'>44</span>", "~~59~~ 44"},
		"a style sheet":  {"<style>/* } */ .x:hover, .sale > b.p{text-decoration:line-through}</style><p class=sale><b class=p>59</b> <b class=x>44</b><p><b class=p>9</b>", "~~59~~ 44\n9"},
		"a row":          {"<table><tr style='text-decoration:line-through'><td>1<td>2</table>", "~~1~~ | ~~2~~"},
		"cents":          {"<sup>$</sup>19<sup>99</sup> 5<small>50</small> 7<span class=price-cents>25</span> <small>3 left</small>", "$19^(99) 5^(50) 7^(25) 3 left"},
		"powers":         {"10<sup>-<i>3</i></sup> 2<sup>n</sup> 101<sub>2</sub> 4<span style='vertical-align: super'>1</span>", "10^(-3) 2^(n) 101_(2) 4^(1)"},
		"no number":      {"1<sup>st</sup> Kettle<sup>®</sup> <b>1</b>0", "1st Kettle® 10"},
		"struck cents":   {"<s>19<sup>99</sup></s>", "~~19~~~~^(99)~~"},
		"phone and mail": {"<a href='tel:+31%2020'>Call</a> or <a href='MAILTO:a@shop.example'>write</a>.", "Call (tel:+31 20) or write (mailto:a@shop.example)."},
		"a lone list":    {"Slot <select><option>9:00<option>10:00</select>", "Slot [Choices: 9:00; 10:00]"},
	})
	if got := parse(t, "<s>1<a href=/x>59</a></s>").Links[0].Text; got != "~~59~~" {
		t.Errorf("a link's text is %q", got)
	}
}

func TestPage_URLsThatABrowserLoads(t *testing.T) {
	const next = "https://shop.example/next"
	for _, d := range []Document{
		{Body: []byte(`<meta http-equiv="refresh" content="0; URL=/next">`)},
		{Body: []byte(`<head hidden><meta http-equiv=REFRESH content=" 2.5 , url = '../next' x"></head>Wait`)},
		{Body: []byte(`<base href=/><noscript><meta http-equiv=refresh content="0;next"></noscript>`)},
		{Refresh: "5;url=/next"},
		{Refresh: `0; "/next"`, ContentType: "text/plain", Body: []byte("Moved")},
		{Body: []byte(`<frameset><frame src=/next><noframes>No frames</noframes></frameset>`)},
		{Body: []byte(`<p>Book <iframe title=Calendar src=/next></iframe>`)},
		{Body: []byte(`<iframe src=about:blank data-src=/next></iframe>`)},
		{Body: []byte(`<iframe srcdoc="<iframe src=/next></iframe>"></iframe>`)},
		{Body: []byte(`<object data=/next></object>`)},
		{Body: []byte(`<embed src=/next>`)},
		{Body: []byte(`<img src=/next>`)},
	} {
		d.URL = "https://shop.example/a/b"
		if d.ContentType == "" {
			d.ContentType = "text/html"
		}
		page, err := readPage(&d, defaultMaxBytes)
		if err != nil || !strings.Contains(page.Text, next+"]") || page.Notice == "" || !slices.ContainsFunc(page.Links, func(l Link) bool { return l.URL == next }) {
			t.Errorf("%s %s: got %+v, %v", d.Refresh, d.Body, page, err)
		}
	}
	page := parse(t, `<meta http-equiv=refresh content=30><meta http-equiv=refresh content="0;url=javascript:go()">Hi<iframe hidden src=/x></iframe><iframe srcdoc="<p>there"></iframe>`)
	if page.Text != "Hi\nthere" || page.Links != nil || page.Notice != "" {
		t.Errorf("got %+v", page)
	}
}

func TestPage_Notice(t *testing.T) {
	prose := "<p>" + strings.Repeat("Kettles and tea. ", 20)
	for _, c := range []struct{ contentType, body, want string }{
		{"application/pdf", "%PDF-1.7", "a PDF"},
		{"text/html", "%PDF-1.7", "a PDF"},
		{"application/octet-stream", "%PDF-1.7", "a PDF"},
		{"image/avif", "x", "an image"},
		{"application/x-obey", "x", "a file"},
		{"text/plain", " ", "no text"},
		{"text/html", "<canvas></canvas>", "no text"},
		{"text/html", "<div id=x></div><script src=a.js></script><noscript>" + prose + "</noscript>", "scripts"},
		{"text/html", "<div id=root>Loading…</div><script src=a.js></script>" + prose, "scripts"},
		{"text/html", "<script src=a.js></script><img src=a.png><main>" + prose, ""},
		{"application/octet-stream", "Plain words", ""},
	} {
		if got := parseAs(t, c.contentType, c.body).Notice; !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s %.40q: got %q, want %q", c.contentType, c.body, got, c.want)
		}
	}
}

func TestText_InProportionToThePage(t *testing.T) {
	for name, source := range map[string]string{
		"spans":        "<table><tr>" + strings.Repeat("<td colspan=1000 rowspan=0>wide", 2000) + strings.Repeat("<tr><td>x", 2000),
		"one wide row": "<table><tr>" + strings.Repeat("<td>x", 5000) + strings.Repeat("<tr><td>x", 5000),
		"nested spans": strings.Repeat("<table><tr><th>h<th colspan=900>", 100) + strings.Repeat("x<br>", 5000),
		"many tables":  strings.Repeat("<table><td colspan=999>x<td>x</table>", 2000),
	} {
		if text := parse(t, source).Text; len(text) > 256<<10+16*len(source) || !strings.Contains(text, "x") {
			t.Errorf("%s: %d bytes made %d", name, len(source), len(text))
		}
	}
}
