package serve_test

import (
	"context"
	"log"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/serve"
	"github.com/poppygo/poppy-go/session"
)

func Example() {
	var config poppy.Config // With the agent's ClientID, Keys, Store and SealingKeys.

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	service, err := serve.New(ctx, config, serve.Options{
		Issuer:        "https://login.example",
		LoginClientID: "poppy-pages",
		LoginSecret:   session.NewSecret(os.Getenv("LOGIN_SECRET")),
	})
	if err != nil {
		log.Print(err)
		return
	}
	server := &http.Server{Addr: ":443", Handler: service, ReadTimeout: 30 * time.Second}
	go func() { log.Print(server.ListenAndServeTLS("cert.pem", "key.pem")) }()

	<-ctx.Done()
	closing, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	log.Print(service.Shutdown(closing), server.Shutdown(closing))
}
