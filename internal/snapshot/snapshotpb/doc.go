// Package snapshotpb is the stored form of a snapshot's description. Only package snapshot uses it.
package snapshotpb
