package web

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// An entry is one name and value that a form sends.
type entry struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Hidden bool   `json:"hidden,omitempty"`
	// Label and Choice are the page's words for Name and Value, where those differ.
	Label  string `json:"label,omitempty"`
	Choice string `json:"choice,omitempty"`
	// Size and SHA256 show a file, whose name is Value.
	Size   int    `json:"size,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
	// file is set for a file field, even an empty one.
	file *File
}

// A filledForm is a form with an [Input] applied.
type filledForm struct {
	*formSource
	button *control // nil if the form has none
	values map[*control][]string
	files  map[*control][]File
}

func fill(form *Form, input Input) (*filledForm, error) {
	if form == nil || form.source == nil {
		return nil, errors.New("the form is not from a Page that this program read; read the page again")
	}
	f := &filledForm{formSource: form.source, values: map[*control][]string{}, files: map[*control][]File{}}
	if input.Button < 0 || input.Button >= max(len(f.buttons), 1) {
		return nil, fmt.Errorf("%w: there is no button %d among its %d", ErrBadInput, input.Button, len(f.buttons))
	}
	if len(f.buttons) > 0 {
		f.button = f.buttons[input.Button]
	}
	named := map[string][]*control{}
	for _, c := range f.controls {
		if name := plaintext.Line(c.name); c.fillable() {
			named[name] = append(named[name], c)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(input.Values)) {
		controls, err := findField(named, name)
		if err == nil {
			err = f.set(controls, input.Values[name])
		}
		if err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(input.Files)) {
		controls, err := findField(named, name)
		if err == nil {
			err = f.attach(controls, input.Files[name])
		}
		if err != nil {
			return nil, err
		}
	}
	return f, nil
}

// findField returns the controls with a name, or else those of the only field with that label.
func findField(named map[string][]*control, name string) ([]*control, error) {
	if controls := named[plaintext.Line(name)]; controls != nil {
		return controls, nil
	}
	var labelled [][]*control
	for _, controls := range named {
		// The label of a button in a group names a choice, and not the field.
		if first := controls[0]; isLabel(first.question, name) || len(controls) == 1 && isLabel(first.label, name) {
			labelled = append(labelled, controls)
		}
	}
	if len(labelled) == 1 {
		return labelled[0], nil
	}
	return nil, fmt.Errorf("%w: it has no field %s; its fields are %s", ErrBadInput,
		plaintext.Quote(name), plaintext.Quote(strings.Join(slices.Sorted(maps.Keys(named)), ", ")))
}

func isLabel(label, given string) bool {
	return label != "" && strings.EqualFold(strings.Trim(label, " *:"), strings.Trim(given, " *:"))
}

// attach shares files out among the controls of one name, in order.
func (f *filledForm) attach(controls []*control, files []File) error {
	name := plaintext.Quote(controls[0].name)
	for _, c := range controls {
		switch to := f.sendsTo(); {
		case len(files) == 0:
		case c.marked:
			return f.userStep("fill in the field " + name)
		case c.kind != "file" || to.method != http.MethodPost || to.encoding != multipartForm:
			return fmt.Errorf("%w: the field %s uploads no file", ErrBadInput, name)
		case c.multiple:
			f.files[c], files = files, nil
		default:
			f.files[c], files = files[:1], files[1:]
		}
	}
	if len(files) > 0 {
		return fmt.Errorf("%w: the field %s takes fewer files", ErrBadInput, name)
	}
	return nil
}

// set shares values out among the controls of one name, in order.
func (f *filledForm) set(controls []*control, values []string) error {
	name, radioTaken := plaintext.Quote(controls[0].name), false
	left, err := optionValues(controls, values)
	if err != nil {
		return err
	}
	for _, c := range controls {
		var taken []string
		if c.options == nil && c.kind != "select" {
			taken = []string{""}
			if len(left) > 0 {
				taken[0], left = left[0], left[1:]
			}
		}
		for _, o := range c.options {
			i := slices.Index(left, o.Value)
			if i >= 0 && (c.multiple || taken == nil) && (c.kind != "radio" || !radioTaken) {
				taken, left, radioTaken = append(taken, o.Value), slices.Delete(left, i, i+1), radioTaken || c.kind == "radio"
			}
		}
		switch {
		case !c.secret && slices.Equal(taken, c.values):
		case c.forUser():
			return f.userStep("fill in the field " + name)
		case c.readOnly:
			return fmt.Errorf("%w: the field %s is read-only", ErrBadInput, name)
		default:
			if err := c.checkValue(taken, f.sendsTo().skipChecks); err != nil {
				return fmt.Errorf("%w: the field %s %w", ErrBadInput, name, err)
			}
			f.values[c] = taken
		}
	}
	if len(left) > 0 {
		return fmt.Errorf("%w: %s is not among the options of the field %s, or is one value more than it takes", ErrBadInput, plaintext.Quote(left[0]), name)
	}
	return nil
}

// optionValues returns given, with each label of an option replaced by its value. One
// option's label can be another's value, and values come first.
func optionValues(controls []*control, given []string) ([]string, error) {
	var options []Option
	for _, c := range controls {
		options = append(options, c.options...)
	}
	values := slices.Clone(given)
	for i, text := range given {
		if text == "" || slices.ContainsFunc(options, func(o Option) bool { return o.Value == text }) {
			continue
		}
		for _, o := range options {
			_, withoutGroup, _ := strings.Cut(o.Label, groupSeparator)
			if !isShownAs(o.Value, text) && !strings.EqualFold(text, o.Label) && !strings.EqualFold(text, withoutGroup) {
				continue
			}
			if values[i] != text && values[i] != o.Value {
				return nil, fmt.Errorf("%w: %s fits several options of the field %s; give the value of one", ErrBadInput, plaintext.Quote(text), plaintext.Quote(controls[0].name))
			}
			values[i] = o.Value
		}
	}
	return values, nil
}

// isShownAs reports whether shown is value but for characters that cannot be seen.
func isShownAs(value, shown string) bool {
	value = plaintext.Block(value)
	return shown == value || shown == strings.Map(func(r rune) rune {
		if plaintext.Invisible(r) {
			return -1
		}
		return r
	}, value)
}

func (f *filledForm) valuesOf(c *control) []string {
	if values, ok := f.values[c]; ok {
		return values
	}
	return c.values
}

func (f *filledForm) sendsTo() target {
	if f.button != nil {
		return f.button.target
	}
	return f.target
}

// check returns nil if the form is the agent's to send, and complete.
func (f *filledForm) check() error {
	if f.step != "" || f.button != nil && f.button.marked {
		if f.button != nil && f.button.label != "" {
			return f.userStep("press " + plaintext.Quote(f.button.label))
		}
		return f.userStep("send the form")
	}
	answered := map[string]bool{}
	for _, c := range f.controls {
		if f.files[c] != nil || c.fillable() && slices.ContainsFunc(f.valuesOf(c), func(v string) bool { return v != "" || c.checkable() }) {
			answered[c.name] = true
		}
	}
	for _, c := range f.controls {
		switch {
		case !c.required || !c.fillable() || c.readOnly || answered[c.name] || f.sendsTo().skipChecks:
		case c.forUser():
			return f.userStep("fill in the field " + plaintext.Quote(c.name))
		default:
			return fmt.Errorf("%w: the field %s needs a value", ErrBadInput, plaintext.Quote(c.name))
		}
	}
	return nil
}

func (f *formSource) userStep(step string) error {
	return &UserStepError{URL: withoutQuery(printable(f.page)), Step: step}
}

var crlf = strings.NewReplacer("\r\n", "\r\n", "\r", "\r\n", "\n", "\r\n")

func (c *control) entry(value string) entry {
	e := entry{Name: crlf.Replace(c.name), Value: crlf.Replace(value), Hidden: c.hidden}
	if !c.fillable() {
		return e
	}
	label := c.label
	if c.checkable() {
		label = c.question
	}
	if !isLabel(label, c.name) {
		e.Label = label
	}
	if i := slices.IndexFunc(c.options, func(o Option) bool { return o.Value == value }); i >= 0 && c.options[i].Label != value {
		e.Choice = c.options[i].Label
	}
	return e
}

// entries is HTML's entry list.
func (f *filledForm) entries() []entry {
	entries := []entry{}
	for _, c := range f.controls {
		switch {
		case c.submits() && c != f.button:
		case c.kind == "image":
			var prefix string
			if c.name != "" {
				prefix = crlf.Replace(c.name) + "."
			}
			entries = append(entries, entry{Name: prefix + "x", Value: "0"}, entry{Name: prefix + "y", Value: "0"})
		case c.kind == "hidden" && strings.EqualFold(c.name, "_charset_"):
			entries = append(entries, entry{Name: c.name, Value: f.charset, Hidden: true})
		case c.kind == "file" && f.files[c] == nil:
			entries = append(entries, entry{Name: crlf.Replace(c.name), file: &File{}})
		case c.kind == "file":
			for _, file := range f.files[c] {
				name := file.Name[strings.LastIndexAny(file.Name, `/\`)+1:]
				entries = append(entries, entry{
					Name: crlf.Replace(c.name), Value: plaintext.Line(name), Size: len(file.Data), SHA256: fmt.Sprintf("%x", sha256.Sum256(file.Data)), file: &file,
				})
			}
		default:
			for _, value := range f.valuesOf(c) {
				entries = append(entries, c.entry(value))
			}
		}
	}
	return entries
}
