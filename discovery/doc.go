// Package discovery finds out what a Company offers to Personal Agents (§3).
package discovery
