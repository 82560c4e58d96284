package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/callargs"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	// maxRequest is the Agent's own limit on a request's body.
	maxRequest = 32 << 20
	// maxSignIns bounds the sign-ins for one call: one to list the tool, one to call it, and a step-up.
	maxSignIns = 3
)

func (a *app) callCommand() *cobra.Command {
	var files, scopes []string
	cmd := &cobra.Command{
		Use:   "call DOMAIN TOOL [ARGS]",
		Short: "Call one of a Company's tools",
		Long: `TOOL is a name that "poppy tools" lists, or an operationId or MCP name that is unique.
ARGS are any of these. Pairs take their types from the tool's schema, and go over the JSON.

  NAME=VALUE   a value; repeat it for a list. A member of "body" needs no "body."
  A.B=VALUE    a member of an object; A[0].B and A[].B are those of a list's items
  NAME:=JSON   a value as it is
  NAME=@FILE   a file's text, or the file itself for an upload. @@ is a plain @
  '{…}'        one JSON object; @FILE reads it from a file, and - from standard input

If the Company needs your account or your approval of terms, you are asked on a
terminal. Anywhere else the call fails, and names the command to run.`,
		Example: `  poppy call shop.example searchProducts q=kettle
  poppy call shop.example addToCart sku=kettle-steel quantity=1
  poppy call shop.example addToCart '{"body":{"sku":"kettle-steel"}}'
  poppy call shop.example addPhoto photo=@dent.jpg`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && (callargs.IsPair(args[1]) || strings.IndexAny(args[1], "{@") == 0) {
				return fmt.Errorf("call needs both DOMAIN and TOOL before %.60q", args[1])
			}
			return takes("DOMAIN", "TOOL", "[ARGS]")(cmd, args[:min(len(args), 3)])
		},
		ValidArgsFunction: a.completing(offerCall),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			arguments, err := a.readArguments(ctx, args[2:])
			if err != nil {
				return err
			}
			opts := &tools.Options{Confirm: tools.NeverConfirm, MaxArgumentBytes: maxRequest}
			if opts.OpenFile, err = a.uploads(files, arguments.files); err != nil {
				return err
			}
			return a.withSessionOptions(ctx, args[0], &poppy.SessionOptions{ExpectedScopes: scopes}, func(s *poppy.Session) error {
				a.noteUse(ctx, s, args[0])
				set := tools.New(s, opts)
				defer a.closeTools(set)
				name := strings.TrimSpace(args[1])
				channel := func() poppy.Channel { return channelOf(ctx, set, name) }
				return a.printResult(ctx, a.call(ctx, set, name, arguments), channel, object{})
			})
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if isA[*pflag.NotExistError](err) {
			return fmt.Errorf("%w; a tool's own arguments are written NAME=VALUE", err)
		}
		return err
	})
	cmd.Flags().StringArrayVar(&files, "file", nil, "let ARGS upload `FILE`, by naming it; repeat it for more")
	cmd.Flags().StringSliceVar(&scopes, "scope", nil, "if this needs a sign-in, also ask for the scope `S`, which a later call will need")
	_ = cmd.RegisterFlagCompletionFunc("scope", a.completing(offerScopes)) // The flag exists.
	return cmd
}

// uploads offers only the files of pairs, and those named with --file, by that path or its last element.
func (a *app) uploads(paths []string, inPairs map[string]tools.File) (func(context.Context, string) (tools.File, error), error) {
	files := map[string]tools.File{}
	for _, path := range paths {
		data, err := textfile.Read(path, maxRequest)
		if err != nil {
			return nil, unreadable(path, err)
		}
		name := filepath.Base(path)
		if _, taken := files[name]; taken {
			return nil, usagef("two of the files are called %s", name)
		}
		files[path] = tools.File{Name: name, Data: data, Picked: true}
		files[name] = files[path]
	}
	maps.Copy(files, inPairs)
	return func(_ context.Context, name string) (tools.File, error) {
		file, ok := files[name]
		if !ok {
			a.warnf("to upload that file, add --file %s", shell.Line(name))
			return file, tools.ErrNoFile
		}
		return file, nil
	}, nil
}

// call makes a call, and on a terminal meets its needs for the account and for approval.
func (a *app) call(ctx context.Context, set *tools.Set, name string, arguments typedArguments) *tools.Result {
	for signIns := 0; ; signIns++ {
		stop := a.console.Spin("Calling " + name)
		result := arguments.callTool(ctx, set, name)
		stop()
		if result.Approval != nil && a.console.Interactive() {
			a.console.Value(result.Value)
			return a.decide(ctx, set.Session().User(), result.Approval)
		}
		need, ok := errors.AsType[*poppy.SignInRequiredError](result.Err)
		// Only a call that certainly did nothing is made again.
		if !ok || signIns == maxSignIns || a.describe(result.Err).code != codeSignInRequired {
			return result
		}
		if err := a.offerSignIn(ctx, set.Session(), need); err != nil {
			return &tools.Result{Err: err}
		}
	}
}

// channelOf returns "" if it cannot tell.
func channelOf(ctx context.Context, set *tools.Set, name string) poppy.Channel {
	if entry, err := set.Find(ctx, name); err == nil {
		return entry.Channel
	}
	return ""
}

// printResult prints what came of a call or an approval, with the members of extra.
func (a *app) printResult(ctx context.Context, r *tools.Result, channel func() poppy.Channel, extra object) error {
	if r.Err != nil && r.Header != nil {
		details := object{}
		a.printBeside(r, details)
		return a.describe(r.Err).with(details)
	}
	if r.Err != nil {
		return r.Err
	}
	if r.Handoff == nil || !a.console.OutputIsTerminal() { // A person is told the same below.
		a.printValue(r.Value, channel)
	}
	// A conversation's answer can come with a need.
	switch {
	case r.Approval != nil:
		return a.approvalRequired(r.Approval).with(object{"result": r.Value})
	case r.SignIn != nil:
		return a.signInThen(&poppy.SignInRequiredError{Request: r.SignIn}, "call poppy_read_conversation, without sending the message again").with(object{"result": r.Value})
	case r.Incomplete:
		extra["incomplete"] = true
		a.warnf("it was done, but the Company's answer is not available. Do not repeat it")
	case string(r.Value) == "null" && len(extra) == 0:
		a.console.Printf("Done.\n")
	}
	a.printBeside(r, extra)
	if r.Handoff != nil {
		extra["handoff"] = a.handOff(ctx, r.Handoff)
	}
	if i := r.Invitation; i != nil {
		extra["invitation"] = object{"domain": i.Company, "conversation_id": i.ConversationID, "accepted": i.Accepted}
		a.console.Printf("\n%s would like to talk with you yourself. %s\n", i.Company, a.howToGoOn(i.Company, i.ConversationID))
	}
	extra["result"] = r.Value
	a.console.Emit(extra)
	return nil
}

// handOff sends the person to a page, and returns it for --json.
func (a *app) handOff(ctx context.Context, h *tools.Handoff) object {
	page := object{"domain": h.Company, "url": h.URL}
	if h.Page {
		page["page"] = true
	}
	if a.console.JSON {
		return page
	}
	link := a.forBrowser(ctx, h.URL)
	if h.Page {
		a.console.Printf("\nOpen this page from the website of %s in your own browser:\n  %s\n", h.Company, link)
		return page
	}
	a.console.Printf("\nGo on at %s, in your own browser:\n  %s\n", h.Company, link)
	for line := range strings.Lines(h.Notice) {
		a.console.Printf("%s\n", strings.TrimSuffix(line, "\n"))
	}
	if a.console.Interactive() && !overSSH() {
		openBrowser(link)
	}
	return page
}

// printBeside prints the parts of an answer that its value leaves out, and adds them to
// extra. Beside a value they go to stderr, so that stdout stays one document.
func (a *app) printBeside(r *tools.Result, extra object) {
	var lines []string
	if r.Header != nil {
		headers := map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(r.Header)) {
			headers[name] = strings.Join(r.Header[name], ", ")
			lines = append(lines, name+": "+headers[name])
		}
		extra["headers"] = headers
	}
	if r.Content != nil {
		extra["content"] = r.Content
		var blocks []struct {
			Type, Text, URI string
			Resource        struct{ Text, URI string }
		}
		_ = json.Unmarshal(r.Content, &blocks) // The tools wrote it.
		for _, b := range blocks {
			lines = append(lines, cmp.Or(b.Text, b.Resource.Text, b.URI, "("+b.Type+": --json has it)"))
		}
	}
	switch text := console.Block(strings.Join(lines, "\n")); {
	case text == "" || a.console.JSON:
	case string(r.Value) == "null":
		a.console.Printf("%s\n", text)
	default:
		a.console.Notef("%s\n", text)
	}
}
