// Package schema holds the Kubernetes manifests to the types of Kubernetes and the definitions of
// KEDA. It is a module of its own, so that nobody downloads those to build Handoff.
package schema
