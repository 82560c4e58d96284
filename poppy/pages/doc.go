// Package pages serves what a User sees of their agent in a browser: one approval, the
// list of what waits, and their connections, standing permissions and history. The
// pages stand behind the application's own login, and keep no state of their own, so
// any instance can serve any request.
//
// [Options.Stylesheet] restyles them. [Options.Render] rewords, translates or replaces
// them, from a [Page], and keeps the routes and the protections.
package pages
