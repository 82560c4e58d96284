package ucp

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// An object is a JSON object, with numbers kept as they were written.
type object = map[string]any

// credentialPath leads to what is sent only in a completion, and never kept.
const credentialPath = "payment.instruments.credential"

// The members that UCP's schemas leave out of requests. A path goes through
// each element of an array.
var (
	companySets = []string{
		"ucp", "id", "status", "currency", "totals", "actions", "messages", "links", "policies", "expires_at", "continue_url", "order",
		"line_items.totals", "line_items.item.title", "line_items.item.price", "line_items.item.unit_price", "line_items.item.image_url",
		"discounts.applied", "fulfillment.available_methods",
		"fulfillment.methods.groups.line_item_ids", "fulfillment.methods.groups.options", credentialPath,
	}
	notInCreate = []string{
		"line_items.id", "line_items.parent_id",
		"fulfillment.methods.id", "fulfillment.methods.line_item_ids", "fulfillment.methods.groups.id",
	}
	notInUpdate = []string{"cart_id"}
)

func remove(value any, path string) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			remove(element, path)
		}
	case object:
		if first, rest, deeper := strings.Cut(path, "."); deeper {
			remove(value[first], rest)
		} else {
			delete(value, first)
		}
	}
}

// recode copies from into to by way of JSON.
func recode(from, to any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return strictjson.Unmarshal(data, to)
}

// without returns value as an object that lacks the members at paths.
func without(value any, paths ...[]string) (object, error) {
	var tree object
	if err := recode(value, &tree); err != nil {
		return nil, err
	}
	for _, path := range slices.Concat(paths...) {
		remove(tree, path)
	}
	return tree, nil
}

// edit returns all of a resource that an update has to send back, as change leaves it.
func edit[Request any](resource any, change func(*Request) error) (request Request, err error) {
	tree, err := without(resource, companySets, []string{"payment_handlers"})
	if err == nil {
		err = recode(tree, &request)
	}
	if err == nil {
		err = change(&request)
	}
	if err != nil {
		return request, outcome.NotPerformed(err)
	}
	return request, nil
}

// payload checks a cart's or a checkout's request, and returns what is sent of it.
func (c *Client) payload(op *operation, request any, lines []LineItem, discounts *Discounts) (object, error) {
	for i, line := range lines {
		switch {
		case line.Item.ID == "":
			return nil, c.invalid(op, "line_items[%d] has no item.id; give a variant's ID", i)
		case line.Quantity < 1 || line.Quantity > maxQuantity:
			return nil, c.invalid(op, "line_items[%d] has the quantity %d; give one or more, or leave the line out", i, line.Quantity)
		}
	}
	if discounts != nil && len(discounts.Codes) > 0 {
		if err := c.need(c.latest.Load(), CapabilityDiscount); err != nil {
			return nil, err
		}
	}
	omitted := notInUpdate
	if op == opCreateCart || op == opCreateCheckout {
		omitted = notInCreate
	}
	tree, err := without(request, companySets, omitted)
	if err != nil {
		return nil, c.invalid(op, "%s", explain(err))
	}
	if len(lines) == 0 {
		tree["line_items"] = []any{}
	}
	return tree, nil
}

// maxQuantity is the largest integer that every JSON reader keeps exactly.
const maxQuantity = 1<<53 - 1

// invalid is the error for a request that is not worth sending.
func (c *Client) invalid(op *operation, format string, args ...any) error {
	return outcome.NotPerformed(problem.Errorf(c.domain(), "%s was not sent to %s: %w", op.tool, c.domain(), outcome.InvalidError(fmt.Sprintf(format, args...))))
}
