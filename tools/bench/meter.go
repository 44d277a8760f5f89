package main

import (
	"errors"
	"os"
	"time"

	"github.com/weirmq/weirmq/tools/internal/rig"
	"github.com/weirmq/weirmq/tools/internal/storeproxy"
)

// Figures that scenarios name as their headline.
const (
	deliveryRate = "deliveries/s"
	receiptP50   = "receipt p50, ms"
	receiptP99   = "receipt p99, ms"
	putRate      = "PUT/s"
	putBytes     = "bytes PUT per send"
	standardCost = "S3 Standard, USD a month"
)

// reading is a target's counters at one moment.
type reading struct {
	at                    time.Time
	broker, client, store rig.Usage // of several brokers: the sum of CPU, and the memory of the one that clients reach
	requests              storeproxy.Counts
	linkBytes             int64
	err                   error
}

// read takes a reading; client is the id of the process that makes the load.
func (t *target) read(client int) reading {
	r := reading{at: time.Now()}
	usage := func(pid int) rig.Usage {
		u, err := rig.UsageOf(pid)
		r.err = errors.Join(r.err, err)
		return u
	}
	var cpu time.Duration
	for _, b := range t.brokers {
		cpu += usage(b.PID()).CPU
	}
	r.broker = usage(t.front().PID())
	r.broker.CPU = cpu
	for _, link := range t.links {
		r.linkBytes += link.Bytes()
	}
	r.client = usage(client)
	if t.bucket != nil {
		r.store = usage(t.lab.minio.PID())
	}
	if t.proxy != nil {
		r.requests = t.proxy.Counts()
	}
	return r
}

func (t *target) readSelf() reading { return t.read(os.Getpid()) }

// used returns what sending so many messages took between two readings.
func (t *target) used(before, after reading, sent int64) ([]figure, error) {
	seconds := after.at.Sub(before.at).Seconds()
	share := func(before, after rig.Usage) float64 { return 100 * (after.CPU - before.CPU).Seconds() / seconds }
	figures := []figure{
		{brokerCPU, float64((after.broker.CPU - before.broker.CPU).Microseconds()) / float64(sent)},
		{"broker CPU, % of a core", share(before.broker, after.broker)},
		{"client CPU, % of a core", share(before.client, after.client)},
		{"broker peak RSS, MB", megabytes(after.broker.PeakRSS)},
	}
	if t.bucket != nil {
		figures = append(figures, figure{"MinIO CPU, % of a core", share(before.store, after.store)})
	}
	if t.proxy != nil {
		requests := after.requests.Since(before.requests)
		figures = append(append(figures, requestRates(requests, seconds)...), figure{putBytes, float64(requests["PUT"].Up) / float64(sent)})
	}
	return figures, errors.Join(before.err, after.err)
}

func requestRates(c storeproxy.Counts, seconds float64) []figure {
	return []figure{
		{putRate, float64(c["PUT"].Requests) / seconds},
		{"GET and HEAD/s", float64(c["GET"].Requests+c["HEAD"].Requests) / seconds},
		{"LIST/s", float64(c["LIST"].Requests) / seconds},
		{"DELETE/s", float64(c["DELETE"].Requests) / seconds},
	}
}

// prices are in USD for us-east-1. DELETE is free, and LIST costs as much as PUT.
type prices struct {
	thousandPuts, thousandGets float64
	gbUp, gbDown               float64
}

var (
	s3Standard = prices{thousandPuts: 0.005, thousandGets: 0.0004}
	s3Express  = prices{thousandPuts: 0.00113, thousandGets: 0.00003, gbUp: 0.0032, gbDown: 0.0006}
)

const (
	month, gb = 30 * 24 * 3600, 1 << 30
	// gbBetweenZones is in USD, and covers the charges of both ends.
	gbBetweenZones = 0.02
)

// monthlyBetweenZones returns the bill for 30 days of the bytes that were counted in so many seconds.
func monthlyBetweenZones(bytes int64, seconds float64) float64 {
	return float64(bytes) / gb * gbBetweenZones * month / seconds
}

// monthly returns the bill for 30 days of the traffic that was counted in so many seconds.
func (p prices) monthly(c storeproxy.Counts, seconds float64) float64 {
	bill := float64(c["PUT"].Requests+c["LIST"].Requests)/1000*p.thousandPuts +
		float64(c["GET"].Requests+c["HEAD"].Requests)/1000*p.thousandGets +
		float64(c["PUT"].Up)/gb*p.gbUp + float64(c["GET"].Down)/gb*p.gbDown
	return bill * month / seconds
}

const brokerCPU = "broker CPU, µs per send"
