package web

import (
	"net/url"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A Form is a form of a [Page]. Its hidden fields are kept out of sight, and are
// sent with it. Changing a Form changes nothing that is sent.
type Form struct {
	// ID names the form for [Tab.Form], and is empty outside a Tab. Its part before
	// the hyphen names only the form's place in its page.
	ID string `json:"id,omitempty"`
	// Name is the form's accessible name, or else its name or ID.
	Name string `json:"name,omitempty"`
	// Method is "GET" or "POST", and Action the URL without its query.
	Method string  `json:"method"`
	Action string  `json:"action"`
	Fields []Field `json:"fields,omitempty"`
	// Buttons are those that send the form.
	Buttons []Button `json:"buttons,omitempty"`
	// UserStep says how much of the form is the User's to do. Besides the forms
	// that the site marks, one that asks for a password, a one-time code, a card
	// number or a CAPTCHA is theirs to send.
	UserStep Step `json:"user_step,omitempty"`
	// SignIn means that it seems to sign a person in, which is the User's step too.
	SignIn bool `json:"sign_in,omitempty"`
	// Search means that it only reads: it is a GET that looks like a search, and nothing in it suggests an action.
	Search bool `json:"search,omitempty"`

	// Behind a pointer, of which fmt prints only the address.
	source *formSource
}

// A Step says what the agent leaves to the User (Browser Control §4).
type Step string

const (
	// Interaction leaves them a form's fields, and sending it.
	Interaction Step = "interaction"
	// Submission leaves them sending it.
	Submission Step = "submission"
)

// A Field is a control of a form, or a group of radio buttons or checkboxes.
type Field struct {
	Name string `json:"name"`
	// Type is an input's type, "select" or "textarea".
	Type  string `json:"type"`
	Label string `json:"label,omitempty"`
	// Values are sent unless [Input] has others. A secret's are left out.
	Values []string `json:"values,omitempty"`
	// Options are the only values that the field takes, if it has any.
	Options  []Option `json:"options,omitempty"`
	Multiple bool     `json:"multiple,omitempty"`
	Required bool     `json:"required,omitempty"`
	ReadOnly bool     `json:"read_only,omitempty"`
	// UserStep means that filling it in is left to the User.
	UserStep bool `json:"user_step,omitempty"`
}

// An Option is one choice of a [Field].
type Option struct {
	Value string `json:"value"`
	Label string `json:"label,omitempty"`
}

// A Button sends a [Form].
type Button struct {
	Label string `json:"label"`
	// UserStep means that pressing it is left to the User.
	UserStep bool `json:"user_step,omitempty"`
}

// Input is what to do with a [Form]. The zero Input sends it as it stands.
type Input struct {
	// Values replace those of the named fields. A field or an option can be
	// named by its label, and an empty list clears a checkbox.
	Values url.Values `json:"values,omitempty"`
	// Files are uploaded in the named file fields.
	Files map[string][]File `json:"files,omitempty"`
	// Button is an index into [Form.Buttons].
	Button int `json:"button,omitempty"`
}

// A File is content for a form to upload.
type File struct {
	// Name is the file's. The Company sees only its last element.
	Name string `json:"name"`
	// ContentType defaults to a guess from the name and the data.
	ContentType string `json:"content_type,omitempty"`
	Data        []byte `json:"data"`
}

// A formSource is a form as the page has it.
type formSource struct {
	page     *url.URL
	index    int // among the page's forms
	target   target
	charset  string
	step     Step
	controls []*control
	buttons  []*control
	// stamp names the sign-in in which a Tab read it, or is "".
	stamp string
}

// A target is where and how a form, or one of its buttons, sends.
type target struct {
	method, encoding string
	url              *url.URL // nil if it is malformed
	skipChecks       bool
}

// describe returns what may be read of f.
func (f *formSource) describe(name string) *Form {
	form := &Form{Name: name, Method: f.target.method, UserStep: f.step, SignIn: f.signsIn(), Search: f.isSearch(), source: f}
	if f.target.url != nil {
		form.Action = withoutQuery(printable(f.target.url))
	}
	for _, b := range f.buttons {
		form.Buttons = append(form.Buttons, Button{Label: b.label, UserStep: b.marked || f.step != ""})
	}
	groups := map[[2]string]int{}
	for _, c := range f.controls {
		if !c.fillable() {
			continue
		}
		at, grouped := groups[[2]string{c.kind, c.name}]
		if !grouped {
			at = len(form.Fields)
			form.Fields = append(form.Fields, Field{Name: plaintext.Line(c.name), Type: c.kind, Label: c.label, Multiple: c.multiple, ReadOnly: c.readOnly})
		}
		field := &form.Fields[at]
		if c.checkable() {
			groups[[2]string{c.kind, c.name}], field.Label, field.Multiple = at, c.question, grouped && c.kind == "checkbox"
		}
		field.Required, field.UserStep = field.Required || c.required, field.UserStep || c.marked || c.secret
		for _, o := range c.options {
			field.Options = append(field.Options, Option{Value: plaintext.Block(o.Value), Label: o.Label})
		}
		for _, value := range c.values {
			if value != "" && !c.secret {
				field.Values = append(field.Values, plaintext.Block(value))
			}
		}
	}
	return form
}
