package poppytest

// TasksOptions describe a Company's tasks endpoint.
type TasksOptions struct{}

func offerTasks(*Company) *offering { return nil }
