package gocql

import "github.com/gocql/gocql"

// Values and their types. These are gocql's own, so they pass between both packages.
type (
	// UUID is [gocql.UUID].
	UUID = gocql.UUID
	// Duration is [gocql.Duration].
	Duration = gocql.Duration
	// Type is [gocql.Type].
	Type = gocql.Type
	// TypeInfo is [gocql.TypeInfo].
	TypeInfo = gocql.TypeInfo
	// NativeType is [gocql.NativeType].
	NativeType = gocql.NativeType
	// CollectionType is [gocql.CollectionType].
	CollectionType = gocql.CollectionType
	// TupleTypeInfo is [gocql.TupleTypeInfo].
	TupleTypeInfo = gocql.TupleTypeInfo
	// UDTTypeInfo is [gocql.UDTTypeInfo].
	UDTTypeInfo = gocql.UDTTypeInfo
	// UDTField is [gocql.UDTField].
	UDTField = gocql.UDTField
	// Marshaler is [gocql.Marshaler].
	Marshaler = gocql.Marshaler
	// Unmarshaler is [gocql.Unmarshaler].
	Unmarshaler = gocql.Unmarshaler
	// UDTMarshaler is [gocql.UDTMarshaler].
	UDTMarshaler = gocql.UDTMarshaler
	// UDTUnmarshaler is [gocql.UDTUnmarshaler].
	UDTUnmarshaler = gocql.UDTUnmarshaler
)

// Requests and results.
type (
	// Consistency is [gocql.Consistency].
	Consistency = gocql.Consistency
	// SerialConsistency is [gocql.SerialConsistency].
	SerialConsistency = gocql.SerialConsistency
	// BatchType is [gocql.BatchType].
	BatchType = gocql.BatchType
	// QueryInfo is [gocql.QueryInfo].
	QueryInfo = gocql.QueryInfo
	// ColumnInfo is [gocql.ColumnInfo].
	ColumnInfo = gocql.ColumnInfo
	// RowData is [gocql.RowData].
	RowData = gocql.RowData
	// Scanner is [gocql.Scanner].
	Scanner = gocql.Scanner
	// Tracer is [gocql.Tracer].
	Tracer = gocql.Tracer
)

// Errors.
type (
	// Error is [gocql.Error].
	Error = gocql.Error
	// ErrorMap is [gocql.ErrorMap].
	ErrorMap = gocql.ErrorMap
	// ErrProtocol is [gocql.ErrProtocol].
	ErrProtocol = gocql.ErrProtocol
	// MarshalError is [gocql.MarshalError].
	MarshalError = gocql.MarshalError
	// UnmarshalError is [gocql.UnmarshalError].
	UnmarshalError = gocql.UnmarshalError
	// RequestError is [gocql.RequestError].
	RequestError = gocql.RequestError
	// RequestErrAlreadyExists is [gocql.RequestErrAlreadyExists].
	RequestErrAlreadyExists = gocql.RequestErrAlreadyExists
	// RequestErrCASWriteUnknown is [gocql.RequestErrCASWriteUnknown].
	RequestErrCASWriteUnknown = gocql.RequestErrCASWriteUnknown
	// RequestErrCDCWriteFailure is [gocql.RequestErrCDCWriteFailure].
	RequestErrCDCWriteFailure = gocql.RequestErrCDCWriteFailure
	// RequestErrFunctionFailure is [gocql.RequestErrFunctionFailure].
	RequestErrFunctionFailure = gocql.RequestErrFunctionFailure
	// RequestErrReadFailure is [gocql.RequestErrReadFailure].
	RequestErrReadFailure = gocql.RequestErrReadFailure
	// RequestErrReadTimeout is [gocql.RequestErrReadTimeout].
	RequestErrReadTimeout = gocql.RequestErrReadTimeout
	// RequestErrUnavailable is [gocql.RequestErrUnavailable].
	RequestErrUnavailable = gocql.RequestErrUnavailable
	// RequestErrUnprepared is [gocql.RequestErrUnprepared].
	RequestErrUnprepared = gocql.RequestErrUnprepared
	// RequestErrWriteFailure is [gocql.RequestErrWriteFailure].
	RequestErrWriteFailure = gocql.RequestErrWriteFailure
	// RequestErrWriteTimeout is [gocql.RequestErrWriteTimeout].
	RequestErrWriteTimeout = gocql.RequestErrWriteTimeout
)

// Connecting.
type (
	// AddressTranslator is [gocql.AddressTranslator].
	AddressTranslator = gocql.AddressTranslator
	// AddressTranslatorFunc is [gocql.AddressTranslatorFunc].
	AddressTranslatorFunc = gocql.AddressTranslatorFunc
	// Authenticator is [gocql.Authenticator].
	Authenticator = gocql.Authenticator
	// PasswordAuthenticator is [gocql.PasswordAuthenticator].
	PasswordAuthenticator = gocql.PasswordAuthenticator
	// Compressor is [gocql.Compressor].
	Compressor = gocql.Compressor
	// SnappyCompressor is [gocql.SnappyCompressor].
	SnappyCompressor = gocql.SnappyCompressor
	// Dialer is [gocql.Dialer].
	Dialer = gocql.Dialer
	// HostDialer is [gocql.HostDialer].
	HostDialer = gocql.HostDialer
	// DialedHost is [gocql.DialedHost].
	DialedHost = gocql.DialedHost
	// HostFilter is [gocql.HostFilter].
	HostFilter = gocql.HostFilter
	// HostFilterFunc is [gocql.HostFilterFunc].
	HostFilterFunc = gocql.HostFilterFunc
	// HostInfo is [gocql.HostInfo].
	HostInfo = gocql.HostInfo
	// SslOptions is [gocql.SslOptions].
	SslOptions = gocql.SslOptions
	// StdLogger is [gocql.StdLogger].
	StdLogger = gocql.StdLogger
)

// Observers.
type (
	// QueryObserver is [gocql.QueryObserver].
	QueryObserver = gocql.QueryObserver
	// ObservedQuery is [gocql.ObservedQuery].
	ObservedQuery = gocql.ObservedQuery
	// BatchObserver is [gocql.BatchObserver].
	BatchObserver = gocql.BatchObserver
	// ObservedBatch is [gocql.ObservedBatch].
	ObservedBatch = gocql.ObservedBatch
	// ConnectObserver is [gocql.ConnectObserver].
	ConnectObserver = gocql.ConnectObserver
	// ObservedConnect is [gocql.ObservedConnect].
	ObservedConnect = gocql.ObservedConnect
	// FrameHeaderObserver is [gocql.FrameHeaderObserver].
	FrameHeaderObserver = gocql.FrameHeaderObserver
	// ObservedFrameHeader is [gocql.ObservedFrameHeader].
	ObservedFrameHeader = gocql.ObservedFrameHeader
	// StreamObserver is [gocql.StreamObserver].
	StreamObserver = gocql.StreamObserver
	// StreamObserverContext is [gocql.StreamObserverContext].
	StreamObserverContext = gocql.StreamObserverContext
	// ObservedStream is [gocql.ObservedStream].
	ObservedStream = gocql.ObservedStream
)

// The schema.
type (
	// KeyspaceMetadata is [gocql.KeyspaceMetadata].
	KeyspaceMetadata = gocql.KeyspaceMetadata
	// TableMetadata is [gocql.TableMetadata].
	TableMetadata = gocql.TableMetadata
	// ColumnMetadata is [gocql.ColumnMetadata].
	ColumnMetadata = gocql.ColumnMetadata
	// ColumnIndexMetadata is [gocql.ColumnIndexMetadata].
	ColumnIndexMetadata = gocql.ColumnIndexMetadata
	// ColumnKind is [gocql.ColumnKind].
	ColumnKind = gocql.ColumnKind
	// ColumnOrder is [gocql.ColumnOrder].
	ColumnOrder = gocql.ColumnOrder
	// FunctionMetadata is [gocql.FunctionMetadata].
	FunctionMetadata = gocql.FunctionMetadata
	// AggregateMetadata is [gocql.AggregateMetadata].
	AggregateMetadata = gocql.AggregateMetadata
	// ViewMetadata is [gocql.ViewMetadata].
	ViewMetadata = gocql.ViewMetadata
	// MaterializedViewMetadata is [gocql.MaterializedViewMetadata].
	MaterializedViewMetadata = gocql.MaterializedViewMetadata
	// UserTypeMetadata is [gocql.UserTypeMetadata].
	UserTypeMetadata = gocql.UserTypeMetadata
)

// Policies that the session replaces with its own.
type (
	// RetryPolicy is [gocql.RetryPolicy].
	RetryPolicy = gocql.RetryPolicy
	// RetryType is [gocql.RetryType].
	RetryType = gocql.RetryType
	// RetryableQuery is [gocql.RetryableQuery].
	RetryableQuery = gocql.RetryableQuery
	// SimpleRetryPolicy is [gocql.SimpleRetryPolicy].
	SimpleRetryPolicy = gocql.SimpleRetryPolicy
	// ExponentialBackoffRetryPolicy is [gocql.ExponentialBackoffRetryPolicy].
	ExponentialBackoffRetryPolicy = gocql.ExponentialBackoffRetryPolicy
	// DowngradingConsistencyRetryPolicy is [gocql.DowngradingConsistencyRetryPolicy].
	DowngradingConsistencyRetryPolicy = gocql.DowngradingConsistencyRetryPolicy
	// SpeculativeExecutionPolicy is [gocql.SpeculativeExecutionPolicy].
	SpeculativeExecutionPolicy = gocql.SpeculativeExecutionPolicy
	// NonSpeculativeExecution is [gocql.NonSpeculativeExecution].
	NonSpeculativeExecution = gocql.NonSpeculativeExecution
	// SimpleSpeculativeExecution is [gocql.SimpleSpeculativeExecution].
	SimpleSpeculativeExecution = gocql.SimpleSpeculativeExecution
	// ConvictionPolicy is [gocql.ConvictionPolicy].
	ConvictionPolicy = gocql.ConvictionPolicy
	// SimpleConvictionPolicy is [gocql.SimpleConvictionPolicy].
	SimpleConvictionPolicy = gocql.SimpleConvictionPolicy
	// ReconnectionPolicy is [gocql.ReconnectionPolicy].
	ReconnectionPolicy = gocql.ReconnectionPolicy
	// ConstantReconnectionPolicy is [gocql.ConstantReconnectionPolicy].
	ConstantReconnectionPolicy = gocql.ConstantReconnectionPolicy
	// ExponentialReconnectionPolicy is [gocql.ExponentialReconnectionPolicy].
	ExponentialReconnectionPolicy = gocql.ExponentialReconnectionPolicy
)

// These exist only so that programs compile.
type (
	// ConnConfig is [gocql.ConnConfig].
	ConnConfig = gocql.ConnConfig
	// HostStateNotifier is [gocql.HostStateNotifier].
	HostStateNotifier = gocql.HostStateNotifier
	// HostTierer is [gocql.HostTierer].
	HostTierer = gocql.HostTierer
	// KeyspaceUpdateEvent is [gocql.KeyspaceUpdateEvent].
	KeyspaceUpdateEvent = gocql.KeyspaceUpdateEvent
	// NextHost is [gocql.NextHost].
	NextHost = gocql.NextHost
	// ReadyPolicy is [gocql.ReadyPolicy].
	ReadyPolicy = gocql.ReadyPolicy
	// SelectedHost is [gocql.SelectedHost].
	SelectedHost = gocql.SelectedHost
	// SetHosts is [gocql.SetHosts].
	SetHosts = gocql.SetHosts
	// SetPartitioner is [gocql.SetPartitioner].
	SetPartitioner = gocql.SetPartitioner
)
