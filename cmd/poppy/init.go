package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/internal/client/statedir"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/spf13/cobra"
)

// maxDocument is discovery's own limit.
const maxDocument = 1 << 20

type initFlags struct {
	clientID, out, name, host string
	replace                   bool
}

func (a *app) initCommand() *cobra.Command {
	var f initFlags
	cmd := &cobra.Command{
		Use:   "init --client-id URL --out DIR",
		Short: "Make the agent's key, and the files to publish",
		Long: `Companies know an agent by its client ID: the HTTPS URL of a small JSON file.
init makes the agent's key, writes that file and those that go with it, and says how
to publish them on a static host. The private key stays in the state folder.

On a terminal it asks for what you leave out. Running it again keeps the key, and
writes the same files again. --replace corrects the client ID.`,
		Example: "  poppy init\n  poppy init --client-id https://you.example/agent.json --out public --host cloudflare",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.clientID, f.name, f.host = strings.TrimSpace(f.clientID), strings.TrimSpace(f.name), strings.ToLower(f.host)
			switch {
			case f.host != "" && !slices.Contains(staticHostNames(), f.host):
				return usagef("--host is one of %s, not %q", strings.Join(staticHostNames(), ", "), f.host)
			case f.clientID != "" && f.out != "":
			case !a.console.Interactive():
				return usagef("off a terminal, init needs --client-id URL and --out DIR")
			default:
				if err := a.askInit(cmd.Context(), &f); err != nil {
					return err
				}
			}
			return a.initialize(cmd.Context(), f)
		},
	}
	cmd.Flags().StringVar(&f.clientID, "client-id", "", "the HTTPS `URL` at which you will publish agent.json")
	cmd.Flags().StringVar(&f.out, "out", "", "write the files to publish in `DIR`")
	cmd.Flags().StringVar(&f.name, "name", "", "the agent's `NAME` on consent pages (default: the client ID's host)")
	cmd.Flags().StringVar(&f.host, "host", "", "prepare for one `HOST`: "+strings.Join(staticHostNames(), ", "))
	cmd.Flags().BoolVar(&f.replace, "replace", false, "change the agent's client ID, and keep its key and the old one's data")
	_ = cmd.MarkFlagDirname("out") // The flags exist.
	_ = cmd.RegisterFlagCompletionFunc("host", cobra.FixedCompletions(staticHostNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// A publicFile is one of the agent's documents, where it is written and where it has to be served.
type publicFile struct {
	Path string `json:"path"`
	URL  string `json:"url"`

	content []byte
}

func (a *app) initialize(ctx context.Context, f initFlags) error {
	folder, err := a.folder()
	if err != nil {
		return err
	}
	if err := a.checkInit(f, folder); err != nil {
		return err
	}
	if err := a.replaceClientID(ctx, f); err != nil {
		return err
	}
	var files []publicFile
	id, newKey, err := folder.Init(ctx, f.clientID, f.name, func(id *state.Identity) (err error) {
		if files, err = a.publicFiles(id, f.out); err != nil {
			return err
		}
		return checkRoom(files)
	})
	if err != nil {
		return a.orCode(codeStateUnavailable, err)
	}
	a.rememberDesktop(folder)
	var rows []console.Row
	for _, file := range files {
		if err := statedir.WriteFile(file.Path, file.content, 0o644); err != nil {
			return fail(codeUnwritableFile, "cannot write %s: %w", file.Path, err)
		}
		rows = append(rows, console.Row{file.Path, file.URL})
	}
	hosts := hostsFor(f.host, id.ClientID)
	hostFiles := a.writeHostFiles(hosts, f.out, files)
	for _, name := range hostFiles {
		rows = append(rows, console.Row{name, console.Faint("(tells the host which headers to send)")})
	}

	verb := "Kept"
	if newKey {
		verb = "Made"
	}
	a.console.Printf("%s the agent's private key, %s. Never publish it.\n", verb, folder.KeyPath())
	a.console.Printf("Your sign-ins are sealed with the key in %s.\n\n", folder.SealingPlace(id))
	if folder.HoldsSealingKey() {
		a.warnf("%s", sealingKeyRisk(folder))
	}
	a.console.Printf("Publish these, each at exactly its URL, with no redirect:\n\n")
	a.console.Table(rows, "FILE", "URL")
	a.printRecipes(hosts, id.ClientID, f.out)
	a.console.Printf("\nThen check them with `%s`, and give your assistant the agent with `%s`.\n", a.suggest("doctor"), a.suggest(mcpName, "install"))
	a.console.Emit(object{
		"client_id": id.ClientID, "state": folder.Dir, "new_key": newKey, "sealing_key": folder.SealingPlace(id), "files": files, "host_files": orEmpty(hostFiles),
	})
	return nil
}

func sealingKeyRisk(folder state.Folder) string {
	why := "as no keyring took it"
	if folder.Portable {
		why = "so that a --state folder can be moved"
	}
	return "the sealing key is beside the database, " + why + ". Whoever can read the folder, or a backup of it, can act in your accounts. " +
		"To keep it apart, give the text of " + folder.SealingKeyPath() + " in " + state.SealingKeyVariable + ", and delete that file"
}

func (a *app) checkIdentity(clientID, name string) error {
	key, err := statedir.NewKey()
	if err == nil {
		_, err = a.publicFiles(&state.Identity{ClientID: clientID, Name: name, Key: key}, "")
	}
	return err
}

// checkInit refuses wrong usage before anything is created.
func (a *app) checkInit(f initFlags, folder state.Folder) error {
	if err := a.checkIdentity(f.clientID, f.name); err != nil {
		return usagef("--client-id or --name cannot be used: %w", err)
	}
	switch rel, err := filepath.Rel(resolved(f.out), resolved(string(folder.Dir))); {
	case rel == ".":
		return usagef("--out is the state folder, which holds the private key: name another")
	case err == nil && filepath.IsLocal(rel):
		a.warnf("%s also holds the state folder, with the private key. Publish only the files listed, never the whole folder", f.out)
	}
	return nil
}

// resolved returns the real path of a file that may not exist yet.
func resolved(name string) string {
	name, _ = filepath.Abs(name)
	if target, err := filepath.EvalSymlinks(name); err == nil {
		return target
	}
	if parent := filepath.Dir(name); parent != name {
		return filepath.Join(resolved(parent), filepath.Base(name))
	}
	return name
}

// documents returns what the agent publishes, by URL.
func (a *app) documents(id *state.Identity) (map[string][]byte, error) {
	agent, err := poppy.New(a.config(id)) // It does no I/O, and so has nothing to close.
	if err != nil {
		return nil, err
	}
	return agent.Documents(), nil
}

// publicFiles lays the documents out in dir as they lie around the client ID.
func (a *app) publicFiles(id *state.Identity, dir string) ([]publicFile, error) {
	documents, err := a.documents(id)
	if err != nil {
		return nil, err
	}
	base, err := url.Parse(id.ClientID)
	if err != nil {
		return nil, err
	}
	folder, _ := path.Split(base.Path)
	var files []publicFile
	for _, location := range slices.Sorted(maps.Keys(documents)) {
		u, err := url.Parse(location)
		if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(strings.TrimPrefix(u.Path, folder), "/")
		if !filepath.IsLocal(name) || strings.HasSuffix(name, "/") {
			return nil, errors.New(location + " names no file: end the client ID with a name such as /agent.json")
		}
		files = append(files, publicFile{filepath.Join(dir, filepath.FromSlash(name)), location, documents[location]})
	}
	return files, nil
}

// checkRoom makes the files' folders, and refuses to replace a list of other keys:
// publishing the result would lock another agent out.
func checkRoom(files []publicFile) error {
	for _, file := range files {
		if err := os.MkdirAll(filepath.Dir(file.Path), 0o755); err != nil {
			return fail(codeUnwritableFile, "cannot write %s: %w", file.Path, err)
		}
		existing, _ := textfile.Read(file.Path, maxDocument) // What cannot be read holds no key to keep.
		ours := keysIn(file.content)
		if slices.ContainsFunc(keysIn(existing), func(k publicKey) bool { return !slices.Contains(ours, k) }) {
			return fail(codeAlreadyInitialized, "%s lists a key that is not this state folder's, and was left as it is. "+
				"Use the --state folder that it came from or another --out, or delete it to replace that key", file.Path)
		}
	}
	return nil
}

// A publicKey is what identifies a key of a JWKS.
type publicKey struct{ Kid, X, Y, N string }

// keysIn returns the keys of a JWKS, and none for anything else.
func keysIn(data []byte) []publicKey {
	var set struct{ Keys []publicKey }
	_ = json.Unmarshal(textfile.Decode(data), &set)
	return set.Keys
}
