// Request imports only poppy, and makes a request in a Session.
package main

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/poppygo/poppy-go/poppy"
)

func main() {
	agent, err := poppy.New(poppy.Config{ClientID: os.Args[1]})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/", agent.Handler())
	s, err := agent.User("alice").Open(context.Background(), os.Args[2], nil)
	if err != nil {
		log.Fatal(err)
	}
	log.Print(s.Client().Get(os.Args[3]))
}
