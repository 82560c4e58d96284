package main

import (
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// plugins are those of every command's Agent. So all commands declare the same
// extensions and share one Session, init publishes the plugins' documents, and
// discover and check speak their protocol versions.
func plugins() []poppy.Plugin {
	return []poppy.Plugin{
		tools.Plugin(nil), // It brings those of mcpclient, conversation, ucp and web.
		drafts.Plugin(nil),
	}
}
