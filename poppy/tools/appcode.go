package tools

import (
	"github.com/poppygo/poppy-go/internal/wire/appcode"
)

// contained returns o with the application's functions made to run through package
// appcode, so that a panic in one is an error like any other that it returns.
func (o Options) contained() Options {
	o.Confirm = appcode.Func("tools.Options.Confirm", o.Confirm)
	o.OpenFile = appcode.Func("tools.Options.OpenFile", o.OpenFile)
	return o
}
