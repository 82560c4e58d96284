package loyalty

import (
	"context"
	"encoding/json"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// Tool lets a model redeem points. It is for [tools.PluginOptions.Tools].
func Tool() tools.Definition {
	return tools.Definition{
		Name:        "redeem_points",
		Description: "Spend the user's loyalty points on a reward, and get its voucher.",
		InputSchema: json.RawMessage(`{"type":"object","properties":{"reward":{"type":"string"}},"required":["reward"]}`),
		Hints:       tools.Hints{Destructive: true},
		Extension:   Extension(),
		Run: func(ctx context.Context, s *poppy.Session, args json.RawMessage) (json.RawMessage, error) {
			var given struct {
				Reward string `json:"reward"`
			}
			if err := json.Unmarshal(args, &given); err != nil {
				return nil, err
			}
			voucher, err := Redeem(ctx, s, given.Reward)
			if err != nil {
				return nil, err
			}
			return json.Marshal(voucher)
		},
	}
}
