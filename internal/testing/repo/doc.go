// Package repo holds the tests of the repository as a whole: which package may
// import which, that the exported API only grows, and that the docs are true to
// the code.
package repo
