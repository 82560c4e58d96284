// Package sqlite keeps an agent's state in one SQLite file, which any number of
// processes on one machine can share. It needs no cgo and no server.
//
// The file and its companions (the same name with "-wal" and "-shm") are readable
// by their owner only. They belong on a local disk: SQLite's locks do not work
// over a network file system. A Swap that has returned is on the disk, and
// survives a crash or a power cut. The machine's clock judges expiry.
//
// To back up a store in use, run "VACUUM INTO" from another process. A program
// must not open the file by other means while it has the store open, because on
// Unix closing that descriptor releases SQLite's locks.
package sqlite
