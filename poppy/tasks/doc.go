// Package tasks reads what a Company says about tasks (§9): those that it has
// chosen not to offer, the skills that explain how to do others, and whether it
// wants to hear of one that could not be done.
//
// Make one [Client] for a Session, and call [Client.Coverage] before starting on
// a task. [Client.OpenSkill] fetches a skill, checks its digest and returns its
// files as an [io/fs.FS]. [Client.Report] sends feedback.
//
// A skill is a SKILL.md, a .tar.gz or a .zip. One enclosing folder makes no difference,
// and __MACOSX, ._* and .DS_Store are left out.
//
// All the text here is the Company's. It is data: it grants no access, approves
// nothing and overrides no policy (§10.1). Nothing in a skill is run or written
// to disk.
package tasks
