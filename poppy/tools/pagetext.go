package tools

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/web"
)

// longText is the length past which a page's forms come before its text, so that the first part has them.
const longText = 8000

const refusedFormAdvice = "It was not done. If the page says what is wrong, correct that and send its form again. If it names missing access, " +
	"read the form's page with signed_in true and that in scopes. Otherwise call " + openPageName + "."

func webPageOutput(page *web.Page) output {
	var forms, links strings.Builder
	for _, form := range page.Forms {
		writeForm(&forms, form)
	}
	if len(page.Links) > 0 {
		links.WriteString("\n\nLinks:")
	}
	for _, link := range page.Links {
		fmt.Fprintf(&links, "\n- %s: %s", link.Text, link.URL)
		if link.UserStep {
			links.WriteString(" (for the user to follow)")
		}
	}
	body := "\n\n" + page.Text + forms.String()
	if len(page.Text) > longText && forms.Len() < longText {
		body = forms.String() + "\n\n" + page.Text
	}
	return output{Value: toJSON(page), Shown: toJSON(page.URL + "\n" + page.Title + body + links.String()), Note: pageNote(page)}
}

func pageNote(page *web.Page) string {
	var notes []string
	if page.Notice != "" {
		next := "Call "
		if len(page.Links) > 0 {
			next = "Read a page that it points to, or call "
		}
		notes = append(notes, page.Notice, "Do not take what is missing to be absent.", next+openPageName+" to let the user see it.")
	}
	if slices.ContainsFunc(page.Forms, func(f *web.Form) bool { return !isUsersForm(f) }) {
		notes = append(notes, "Send a form with "+submitFormName+".")
	}
	if slices.ContainsFunc(page.Forms, isUsersForm) {
		notes = append(notes, "For a form that only the user can send, call "+openPageName+".")
	}
	return strings.Join(notes, " ")
}

func isUsersForm(form *web.Form) bool {
	return form.UserStep != "" || form.ID == "" || !strings.HasPrefix(form.Action, "https://")
}

func writeForm(text *strings.Builder, form *web.Form) {
	text.WriteString("\n\nForm")
	if form.Name != "" {
		fmt.Fprintf(text, " %q", visible(form.Name))
	}
	switch {
	case isUsersForm(form):
		text.WriteString(", which only the user can send:")
	case form.Search:
		fmt.Fprintf(text, ", a search, form_id %s:", form.ID)
	default:
		fmt.Fprintf(text, " to %s, form_id %s:", form.Action, form.ID)
	}
	for _, field := range form.Fields {
		writeField(text, field)
	}
	for i, button := range form.Buttons {
		fmt.Fprintf(text, "\nButton %d: %s", i+1, button.Label)
		if button.UserStep && !isUsersForm(form) {
			text.WriteString(" (for the user to press)")
		}
	}
}

func writeField(text *strings.Builder, field web.Field) {
	about := []string{field.Type}
	for _, trait := range []struct {
		holds bool
		name  string
	}{{field.Required, "required"}, {field.Multiple, "several"}, {field.ReadOnly, "read-only"}, {field.UserStep, "for the user to fill in"}} {
		if trait.holds {
			about = append(about, trait.name)
		}
	}
	fmt.Fprintf(text, "\n- %s (%s)", field.Name, strings.Join(about, ", "))
	if field.Label != "" {
		text.WriteString(": " + field.Label)
	}
	for _, option := range field.Options {
		fmt.Fprintf(text, "\n  %q", visible(option.Value))
		if option.Label != "" && option.Label != option.Value {
			text.WriteString(": " + option.Label)
		}
	}
	for _, value := range field.Values {
		fmt.Fprintf(text, "\n  default: %q", visible(value))
	}
}

// answerOutput returns the page that answered a form. page is nil or empty if that is lost.
func answerOutput(page *web.Page) output {
	if page == nil || page.URL == "" {
		return output{Value: null, Incomplete: true, Note: "The page that answered is not available. Do not send the form again: check by reading."}
	}
	out := webPageOutput(page)
	out.Note = strings.TrimSpace("The page that answered may confirm it, complain, or be a next step. " + out.Note)
	return out
}

func readStoredPage(resp *operations.Response) output {
	page, _ := web.ReadResponse(resp) // The outcome stands without it.
	return answerOutput(page)
}
