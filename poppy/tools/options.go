package tools

import (
	"cmp"
	"context"
	"time"
)

const defaultResultBytes = 20_000

// Options configure a [Set]. Nil, and a field that is zero, mean the default.
type Options struct {
	// MaxTools is the most tools that [Set.Tools] lists one by one, at an average
	// of up to 4 KiB each. Past that it offers three, to search, describe and call
	// the rest. The default is 40, and a negative number always offers the three.
	MaxTools int
	// MaxResultBytes bounds the Company's words in [Result.Text]. The default is 20,000.
	MaxResultBytes int
	// MaxArgumentBytes bounds the arguments of one call. The default is 1 MiB.
	MaxArgumentBytes int

	// Confirm decides which calls wait for the User. The default is [DefaultPolicy].
	Confirm Policy
	// RepeatWindow is how long after a write the same one counts as a repeat. The
	// default is 10 minutes. After an unknown outcome it is at least a day.
	RepeatWindow time.Duration

	// Files are those that a call may upload, by naming them in its arguments.
	Files []File
	// OpenFile is asked for a name that is not among Files, and returns
	// [ErrNoFile] to refuse. The name comes from the model: look it up among the
	// files that the application holds, and never open it as a path.
	OpenFile func(ctx context.Context, name string) (File, error)
}

// A File is content that a call may upload.
type File struct {
	// Name is what the arguments call it. The Company sees only its last element.
	Name string
	// ContentType defaults to a guess from the name, the data and the operation.
	ContentType string
	Data        []byte
	// Picked says that the User chose this file to be sent to this Company. By
	// default, the upload of any other waits for them.
	Picked bool
}

func (o *Options) withDefaults() Options {
	full := *cmp.Or(o, &Options{})
	full.MaxTools = cmp.Or(full.MaxTools, 40)
	full.MaxResultBytes = cmp.Or(max(full.MaxResultBytes, 0), defaultResultBytes)
	full.MaxArgumentBytes = cmp.Or(max(full.MaxArgumentBytes, 0), 1<<20)
	full.RepeatWindow = cmp.Or(max(full.RepeatWindow, 0), 10*time.Minute)
	if full.Confirm == nil {
		full.Confirm = DefaultPolicy
	}
	return full
}

func (o *Options) file(ctx context.Context, name string) (File, error) {
	for _, file := range o.Files {
		if file.Name == name {
			return file, nil
		}
	}
	if o.OpenFile == nil {
		return File{}, ErrNoFile
	}
	return o.OpenFile(ctx, name)
}
