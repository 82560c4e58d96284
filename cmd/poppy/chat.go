package main

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/spf13/cobra"
)

func (a *app) chatCommand() *cobra.Command {
	var id string
	cmd := &cobra.Command{
		Use:   "chat DOMAIN [TEXT]",
		Short: "Talk with a Company's agent",
		Long: `chat starts a conversation, unless you name one. With TEXT it prints the reply and
ends. Without, it sends each line that you type or pipe in; Ctrl-D ends that.

TEXT or a line that starts with a slash is a command, and is never sent:

` + chatHelp + `

"poppy status" lists your open conversations.`,
		Example: `  poppy chat shop.example "Is the lid sold alone?"
  poppy chat shop.example --conversation ID`,
		Args: takes("DOMAIN", "[TEXT]"), ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			in, err := readChatInput(strings.Join(args[1:], ""))
			switch {
			case err != nil:
				return err
			case in.command == helpCommand:
				a.printChatHelp()
				return nil
			case len(args) == 2 && in.command == "" && strings.TrimSpace(in.words) == "", in.command == quitCommand:
				return usagef("TEXT has nothing to say")
			}
			return a.withSession(ctx, args[0], func(s *poppy.Session) error {
				a.noteUse(ctx, s, args[0])
				t, err := a.newChat(ctx, s, strings.TrimSpace(id))
				switch {
				case err != nil:
					return err
				case len(args) == 2:
					err = a.enter(ctx, t, in)
				default:
					err = a.converse(ctx, s, t, id != "")
				}
				if t.id() != "" && !t.closed() && !a.console.JSON {
					a.console.Notef("%s\n", console.Faint(a.howToGoOn(args[0], t.id())))
				}
				return err
			})
		},
	}
	cmd.Flags().StringVar(&id, "conversation", "", "go on with the conversation `ID`")
	_ = cmd.RegisterFlagCompletionFunc("conversation", a.completing(offerConversations)) // The flag exists.
	return cmd
}

func (a *app) howToGoOn(domain, id string) string {
	if !shell.Plain(id) {
		return "To go on, run `" + a.suggest("chat", domain, "--conversation", "ID") + "` with this ID, in your shell's quotes: " + id
	}
	return "To go on: " + a.suggest("chat", domain, "--conversation", id)
}

// A chatChannel is one conversation, by whichever protocol the Company offers. It prints what it hears.
type chatChannel interface {
	// id is empty until the Company has given one.
	id() string
	say(ctx context.Context, text string) error
	// catchUp reads what has come since the last command.
	catchUp(ctx context.Context) error
	// readLine waits for the User's next line, or returns "" once the Company has spoken first.
	readLine(ctx context.Context) (string, error)
	// command acts on one of chatCommands.
	command(ctx context.Context, line string) error
	closed() bool
}

const chatPrompt = "you> "

func (a *app) newChat(ctx context.Context, s *poppy.Session, id string) (chatChannel, error) {
	client, err := conversation.New(s, nil)
	if errors.Is(err, conversation.ErrNotOffered) && ucp.Offered(s.Company()) {
		store, err := ucp.Connect(ctx, s, nil)
		return &storeChat{app: a, company: s.Company(), store: store, conversation: id}, err
	}
	if err != nil {
		return nil, err
	}
	t := &agentChat{app: a, session: s, client: client}
	if id != "" {
		err = t.resume(ctx, id)
	}
	return t, unknownConversation(err, id)
}

func unknownConversation(err error, id string) error {
	if errors.Is(err, poppy.ErrNotFound) {
		return fail(codeUnknownConversation, "there is no conversation %q for this user and account, or no longer: leave out --conversation to start one", id)
	}
	return err
}

// converse sends each line of the input. For a person, a line that fails does not end the chat.
func (a *app) converse(ctx context.Context, s *poppy.Session, t chatChannel, resumed bool) (err error) {
	person := a.console.Interactive()
	if person {
		a.console.Notef("Talking with %s. /help lists the commands; Ctrl-D ends.\n", boldCompany(s.Company().Name, s.Company().Domain))
	}
	if resumed {
		err = t.catchUp(ctx)
	}
	for said := resumed; ; {
		if err != nil {
			if !person || ctx.Err() != nil {
				return err
			}
			a.report(a.describe(err))
		}
		if t.closed() {
			return nil
		}
		line, readErr := t.readLine(ctx)
		in, refused := readChatInput(strings.TrimSpace(line))
		switch {
		case in.command == quitCommand || errors.Is(readErr, io.EOF):
			if !said && (!person || a.console.JSON) {
				return usagef("there is nothing to say: give TEXT, or lines on standard input")
			}
			return nil
		case readErr != nil:
			return readErr
		case in == chatInput{}:
			err = refused
		default:
			err = a.enter(ctx, t, in)
			said = true
		}
	}
}

// printSpeech keeps the Company's lines indented, so that none can pass for the User's or ours.
func (a *app) printSpeech(speaker, text string) {
	a.console.Printf("%s\n%s\n", console.Bold(speaker+":"), console.Indent(text))
}
