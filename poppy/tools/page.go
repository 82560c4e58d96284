package tools

import (
	"context"
	"fmt"
	"strings"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/web"
)

var pageTools = []*ownTool{{
	id: "read_page", channel: poppy.ChannelWeb, hints: reads, run: with(readPage),
	description: "Read a web page of the company's website, signed out: its text and its links. It sends no form.",
	schema:      objectSchema(`"url":{"type":"string","description":"A path such as /help, or a URL on the company's domain."},`+offsetProperty, "url"),
}}

func (s *Set) pageTools() []*ownTool {
	if site := s.session.Company().Web; site != nil && site.Disabled {
		return nil
	}
	return pageTools
}

func readPage(ctx context.Context, s *Set, args struct {
	URL    string
	Offset int
}) (output, error) {
	page, err := web.New(s.session, nil).Fetch(ctx, args.URL)
	if err != nil {
		return output{}, err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%s\n\n%s", page.URL, page.Title, page.Text)
	if len(page.Links) > 0 {
		text.WriteString("\n\nLinks:")
	}
	for _, link := range page.Links {
		fmt.Fprintf(&text, "\n- %s: %s", link.Text, link.URL)
		if link.UserStep {
			text.WriteString(" (for the user to follow)")
		}
	}
	out := output{Value: toJSON(page), Shown: toJSON(text.String()), Offset: &args.Offset}
	if page.Status >= 400 {
		return output{}, &CompanyError{Company: s.domain(), Status: page.Status, Body: out.Value, shown: out.Shown}
	}
	return out, nil
}
