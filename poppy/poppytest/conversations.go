package poppytest

// ConversationOptions describe a Company's conversations.
type ConversationOptions struct{}

func offerConversations(*Company) *offering { return nil }
