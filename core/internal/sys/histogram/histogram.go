// Package histogram holds what all of the agent's histograms have in common.
package histogram

import "github.com/prometheus/client_golang/prometheus"

// WithNative adds native buckets beside the classic ones, at the kubelet's resolution. Only a scraper that asks for
// protobuf gets them.
func WithNative(opts prometheus.HistogramOpts) prometheus.HistogramOpts {
	if opts.Buckets == nil {
		// The library leaves the default ones out once there are native ones.
		opts.Buckets = prometheus.DefBuckets
	}
	opts.NativeHistogramBucketFactor, opts.NativeHistogramMaxBucketNumber = 1.1, 160
	opts.NativeHistogramMaxExemplars = -1
	return opts
}
