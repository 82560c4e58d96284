package main

import (
	"testing"
)

func TestAMessageNamesNoSettingOfTheLibrary(t *testing.T) {
	for message, want := range map[string]string{
		"an event (Limits.EventBytes) is over the size limit of 4 MiB":                                         "an event is over the size limit of 4 MiB",
		"signing in: raise Client.MaxBytes (Limits.DocumentBytes in package poppy) if expected: it is too big": "signing in: it is too big",
		"it has gone back; if the Company meant that, allow it with drafts.PluginOptions.AllowDowngrade":       "it has gone back",
		"it is refused (see https://shop.example/Help.Page): raise the amount":                                 "it is refused (see https://shop.example/Help.Page): raise the amount",
	} {
		if got := withoutSettings(message); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
