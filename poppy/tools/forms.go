package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/web"
)

type formArguments struct {
	FormID string `json:"form_id"`
	Values map[string]json.RawMessage
	Button string
}

// A submission is a form and what a model has put in it.
type submission struct {
	set      *Set
	form     *web.Form
	input    web.Input
	unpicked []string
}

// completeSubmission lets the policy see whether the form is a search, and what it uploads.
func completeSubmission(ctx context.Context, s *Set, args json.RawMessage, req *request) error {
	var given formArguments
	if err := json.Unmarshal(args, &given); err != nil {
		return err
	}
	sub, err := s.newSubmission(ctx, given)
	if err != nil {
		return err
	}
	// A form that is read again can have other hidden values, and still do the same.
	place, _, _ := strings.Cut(sub.form.ID, "-")
	req.identity = submitFormName + " " + place + "\n" + string(toJSON(sub.input))
	req.readOnly, req.unpicked, req.send = sub.form.Search, sub.unpicked, sub.send
	return nil
}

// submitForm runs only for a search that a policy has had confirmed.
func submitForm(ctx context.Context, s *Set, args formArguments) (output, error) {
	sub, err := s.newSubmission(ctx, args)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	return sub.send(ctx)
}

func (s *Set) newSubmission(ctx context.Context, args formArguments) (*submission, error) {
	form, err := s.tab().Form(ctx, strings.TrimSpace(args.FormID))
	if errors.Is(err, poppy.ErrNotFound) && !isApplications(err) {
		return nil, badArgument("/form_id", "is not that of a form read lately, in this sign-in; read the page again with "+readPageName)
	}
	if err != nil {
		return nil, err
	}
	sub := &submission{set: s, form: form, input: web.Input{Values: url.Values{}, Files: map[string][]web.File{}}}
	if sub.input.Button, err = findButton(form, strings.TrimSpace(args.Button)); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(args.Values)) {
		if err := sub.fill(ctx, name, args.Values[name]); err != nil {
			return nil, err
		}
	}
	return sub, nil
}

// findButton never guesses: the first of several may be "Back", or "Delete".
func findButton(form *web.Form, given string) (int, error) {
	var matches []int
	for i, button := range form.Buttons {
		if given == "" || strings.EqualFold(given, button.Label) {
			matches = append(matches, i)
		}
	}
	number, _ := strconv.Atoi(given)
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case number >= 1 && number <= len(form.Buttons):
		return number - 1, nil
	case len(form.Buttons) == 0, given == "" && form.Search:
		return 0, nil
	}
	return 0, badArgument("/button", "must be the label of one of the form's buttons, or its number from 1 to "+strconv.Itoa(len(form.Buttons)))
}

func (sub *submission) fill(ctx context.Context, name string, value json.RawMessage) error {
	if string(value) == "null" {
		return nil
	}
	texts, ok := formValues(value)
	if !ok {
		return badArgument("/values/"+name, "must be text, a number, true or false, or a list of those")
	}
	switch field := findFormField(sub.form, name); {
	case field.Type == "file" && !field.UserStep:
		return sub.attach(ctx, field.Name, texts)
	case field.Type == "checkbox" && len(field.Options) == 1 && len(texts) == 1 && texts[0] != field.Options[0].Value:
		switch strings.ToLower(texts[0]) {
		case "true", "yes", "on", "1":
			texts = []string{field.Options[0].Value}
		case "false", "no", "off", "0", "":
			texts = []string{}
		}
	}
	sub.input.Values[name] = texts
	return nil
}

// findFormField returns the zero Field if name is neither a name nor a label.
func findFormField(form *web.Form, name string) (found web.Field) {
	for _, field := range form.Fields {
		label := field.Label
		if len(field.Options) == 1 {
			label = cmp.Or(label, field.Options[0].Label)
		}
		if field.Name == name {
			return field
		}
		if found.Name == "" && label != "" && strings.EqualFold(label, name) {
			found = field
		}
	}
	return found
}

// formValues keeps each digit of a number as it was written.
func formValues(value json.RawMessage) (texts []string, ok bool) {
	var items []json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		items = []json.RawMessage{value}
	}
	texts = make([]string, len(items))
	for i, item := range items {
		if item[0] == '{' || item[0] == '[' {
			return nil, false
		}
		if json.Unmarshal(item, &texts[i]) != nil {
			texts[i] = string(item)
		}
	}
	return texts, true
}

func (sub *submission) attach(ctx context.Context, field string, names []string) error {
	for _, name := range names {
		if name == "" {
			continue
		}
		file, err := sub.set.opts.file(ctx, name)
		if errors.Is(err, ErrNoFile) {
			return advisedError{err, "Nothing was sent: the application has no file of that name. Name one that it has told you of, or call " + openPageName + " for the user to upload it."}
		}
		if err != nil {
			return applicationError{err}
		}
		file.Name = cmp.Or(file.Name, name)
		if !file.Picked {
			sub.unpicked = append(sub.unpicked, file.Name)
		}
		sub.input.Files[field] = append(sub.input.Files[field], web.File{Name: file.Name, ContentType: file.ContentType, Data: file.Data})
	}
	return nil
}

func (sub *submission) send(ctx context.Context) (output, error) {
	page, err := sub.set.tab().Submit(ctx, sub.form, sub.input)
	switch {
	case err != nil:
		return output{}, sub.explained(err)
	case sub.form.Search:
		out, err := sub.set.readResult(page, false)
		if refusal, ok := errors.AsType[*CompanyError](err); ok {
			refusal.Err = outcome.NotPerformed(errors.New("the search was refused"))
		}
		return out, err
	}
	out := answerOutput(page)
	out.Note = "The form was sent. " + out.Note
	return out, nil
}

func (sub *submission) explained(err error) error {
	switch {
	case approvalIn(err) != nil, isApplications(err):
		return withRefusal(err)
	case errors.Is(err, poppy.ErrNotListed), errors.Is(err, web.ErrBadInput) && !strings.HasPrefix(sub.form.Action, "https://"):
		err = advisedError{err, "Nothing was sent: this form goes to another site, or works only by a script. Call " + openPageName + " with its page's URL."}
	case errors.Is(err, web.ErrBadInput):
		// Its text has only web's words, the form's and the model's.
		err = errors.Join(&ArgumentError{Problems: []openapi.Problem{{Path: "/values", Message: err.Error()}}}, err)
	default:
		err = withPageAdvice(err)
	}
	if sub.form.Search {
		return outcome.NotPerformed(err)
	}
	return err
}
