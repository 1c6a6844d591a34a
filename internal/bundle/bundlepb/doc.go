// Package bundlepb is the stored form of a bundle's manifest. Only package bundle uses it.
package bundlepb
