package driver

import (
	"reflect"

	"github.com/gocql/gocql"
	"go.uber.org/zap"
)

// customize runs the user's hook on t. It returns what the hook set in vain, each
// with what to do instead.
func customize(t *gocql.ClusterConfig, hook func(*gocql.ClusterConfig)) (ignored []string) {
	if hook == nil {
		return nil
	}
	// gocql's default is Quorum, so a hook that asked for that could not be told from one that did not.
	t.Consistency = gocql.LocalQuorum
	hook(t)

	const reconnects = "remove it, as the session reconnects by itself"
	was := gocql.NewCluster()
	for _, setting := range []struct {
		name, instead string
		set           bool
	}{
		{"Hosts", "use Config.Hosts", len(t.Hosts) > 0},
		{"Port", "use Config.Port", t.Port != was.Port},
		{"PoolConfig.HostSelectionPolicy", "use Config.LocalDC, Config.LocalRack and Config.Failover", t.PoolConfig.HostSelectionPolicy != nil},
		{"Consistency", "use Config.Consistency", t.Consistency != gocql.LocalQuorum},
		{"SerialConsistency", "use Config.SerialConsistency", t.SerialConsistency != was.SerialConsistency},
		{"PageSize", "use Query.PageSize", t.PageSize != was.PageSize},
		{"RetryPolicy", "use Config.Retry", t.RetryPolicy != nil},
		{"Timeout", "use Config.Timeout", t.Timeout != was.Timeout},
		{"WriteTimeout", "use Config.Timeout", t.WriteTimeout != was.WriteTimeout},
		{"DefaultIdempotence", "use Query.Idempotent", t.DefaultIdempotence},
		{"DefaultTimestamp", "use Query.Timestamp, as the session stamps every write", !t.DefaultTimestamp},
		{"NumConns", "remove it, as the session keeps one connection to each node", t.NumConns != was.NumConns && t.NumConns != 1},
		{"ProtoVersion", "remove it, as the session speaks version 4", t.ProtoVersion != 0 && t.ProtoVersion != 4},
		{"ReconnectInterval", reconnects, t.ReconnectInterval != was.ReconnectInterval},
		{"ReconnectionPolicy", reconnects, !reflect.DeepEqual(t.ReconnectionPolicy, was.ReconnectionPolicy)},
		{"ConvictionPolicy", "use Config.Breaker", !reflect.DeepEqual(t.ConvictionPolicy, was.ConvictionPolicy)},
		{"MaxWaitSchemaAgreement", "use Query.Timeout on the schema change", t.MaxWaitSchemaAgreement != was.MaxWaitSchemaAgreement},
		{"SocketKeepalive", "use a net.Dialer with KeepAlive as Config.Dialer", t.SocketKeepalive != was.SocketKeepalive},
		{"WriteCoalesceWaitTime", "remove it, as the session joins writes with no wait", t.WriteCoalesceWaitTime != was.WriteCoalesceWaitTime && t.WriteCoalesceWaitTime != 0},
		{"MaxRoutingKeyInfo", "remove it, as the session routes by itself", t.MaxRoutingKeyInfo != was.MaxRoutingKeyInfo},
		{"IgnorePeerAddr", "use Config.Translate or Config.ContactsOnly", t.IgnorePeerAddr},
		{"Events", "remove it, as the session asks for no events", t.Events != was.Events},
		{"StreamObserver", "use Session.Observe", t.StreamObserver != nil},
		{"Logger", "use Config.Logger", t.Logger != nil},
	} {
		if setting.set {
			ignored = append(ignored, setting.name+": "+setting.instead)
		}
	}
	return ignored
}

// warnOfIgnored does not refuse them, because programs that set them work.
func warnOfIgnored(log *zap.Logger, ignored []string) {
	if len(ignored) > 0 {
		log.Warn("Config.Driver makes settings that have no effect", zap.Strings("settings", ignored))
	}
}
