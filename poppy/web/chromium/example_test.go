package chromium_test

import (
	"context"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/poppy/web/chromium"
)

func Example() {
	var s *poppy.Session // from User.Open
	ctx := context.Background()

	visit, err := web.Browse(ctx, s, &web.BrowseOptions{Browser: chromium.New(nil)})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = visit.Close() }()
	if err := visit.SignIn(ctx, "orders:read"); err != nil {
		log.Fatal(err)
	}
	page, err := visit.Open(ctx, "/orders")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Text)
}
