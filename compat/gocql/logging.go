package gocql

import "log"

// Logger is for sessions whose [ClusterConfig] has none. The default is package log's.
var Logger StdLogger = log.Default()

func (cfg *ClusterConfig) logger() StdLogger {
	if cfg.Logger == nil {
		return Logger
	}
	return cfg.Logger
}
