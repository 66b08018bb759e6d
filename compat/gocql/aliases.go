package gocql

import "github.com/gocql/gocql"

// Values and their types. These are gocql's own, so they pass between both packages.
type (
	UUID           = gocql.UUID
	Duration       = gocql.Duration
	Type           = gocql.Type
	TypeInfo       = gocql.TypeInfo
	NativeType     = gocql.NativeType
	CollectionType = gocql.CollectionType
	TupleTypeInfo  = gocql.TupleTypeInfo
	UDTTypeInfo    = gocql.UDTTypeInfo
	UDTField       = gocql.UDTField
	Marshaler      = gocql.Marshaler
	Unmarshaler    = gocql.Unmarshaler
	UDTMarshaler   = gocql.UDTMarshaler
	UDTUnmarshaler = gocql.UDTUnmarshaler
)

// Requests and results.
type (
	Consistency       = gocql.Consistency
	SerialConsistency = gocql.SerialConsistency
	BatchType         = gocql.BatchType
	QueryInfo         = gocql.QueryInfo
	ColumnInfo        = gocql.ColumnInfo
	RowData           = gocql.RowData
	Scanner           = gocql.Scanner
	Tracer            = gocql.Tracer
)

// Errors.
type (
	Error                     = gocql.Error
	ErrorMap                  = gocql.ErrorMap
	ErrProtocol               = gocql.ErrProtocol
	MarshalError              = gocql.MarshalError
	UnmarshalError            = gocql.UnmarshalError
	RequestError              = gocql.RequestError
	RequestErrAlreadyExists   = gocql.RequestErrAlreadyExists
	RequestErrCASWriteUnknown = gocql.RequestErrCASWriteUnknown
	RequestErrCDCWriteFailure = gocql.RequestErrCDCWriteFailure
	RequestErrFunctionFailure = gocql.RequestErrFunctionFailure
	RequestErrReadFailure     = gocql.RequestErrReadFailure
	RequestErrReadTimeout     = gocql.RequestErrReadTimeout
	RequestErrUnavailable     = gocql.RequestErrUnavailable
	RequestErrUnprepared      = gocql.RequestErrUnprepared
	RequestErrWriteFailure    = gocql.RequestErrWriteFailure
	RequestErrWriteTimeout    = gocql.RequestErrWriteTimeout
)

// Connecting.
type (
	AddressTranslator     = gocql.AddressTranslator
	AddressTranslatorFunc = gocql.AddressTranslatorFunc
	Authenticator         = gocql.Authenticator
	PasswordAuthenticator = gocql.PasswordAuthenticator
	Compressor            = gocql.Compressor
	SnappyCompressor      = gocql.SnappyCompressor
	Dialer                = gocql.Dialer
	HostDialer            = gocql.HostDialer
	DialedHost            = gocql.DialedHost
	HostFilter            = gocql.HostFilter
	HostFilterFunc        = gocql.HostFilterFunc
	HostInfo              = gocql.HostInfo
	SslOptions            = gocql.SslOptions
	StdLogger             = gocql.StdLogger
)

// Observers.
type (
	QueryObserver         = gocql.QueryObserver
	ObservedQuery         = gocql.ObservedQuery
	BatchObserver         = gocql.BatchObserver
	ObservedBatch         = gocql.ObservedBatch
	ConnectObserver       = gocql.ConnectObserver
	ObservedConnect       = gocql.ObservedConnect
	FrameHeaderObserver   = gocql.FrameHeaderObserver
	ObservedFrameHeader   = gocql.ObservedFrameHeader
	StreamObserver        = gocql.StreamObserver
	StreamObserverContext = gocql.StreamObserverContext
	ObservedStream        = gocql.ObservedStream
)

// The schema.
type (
	KeyspaceMetadata         = gocql.KeyspaceMetadata
	TableMetadata            = gocql.TableMetadata
	ColumnMetadata           = gocql.ColumnMetadata
	ColumnIndexMetadata      = gocql.ColumnIndexMetadata
	ColumnKind               = gocql.ColumnKind
	ColumnOrder              = gocql.ColumnOrder
	FunctionMetadata         = gocql.FunctionMetadata
	AggregateMetadata        = gocql.AggregateMetadata
	ViewMetadata             = gocql.ViewMetadata
	MaterializedViewMetadata = gocql.MaterializedViewMetadata
	UserTypeMetadata         = gocql.UserTypeMetadata
)

// Policies that the session replaces with its own.
type (
	RetryPolicy                       = gocql.RetryPolicy
	RetryType                         = gocql.RetryType
	RetryableQuery                    = gocql.RetryableQuery
	SimpleRetryPolicy                 = gocql.SimpleRetryPolicy
	ExponentialBackoffRetryPolicy     = gocql.ExponentialBackoffRetryPolicy
	DowngradingConsistencyRetryPolicy = gocql.DowngradingConsistencyRetryPolicy
	SpeculativeExecutionPolicy        = gocql.SpeculativeExecutionPolicy
	NonSpeculativeExecution           = gocql.NonSpeculativeExecution
	SimpleSpeculativeExecution        = gocql.SimpleSpeculativeExecution
	ConvictionPolicy                  = gocql.ConvictionPolicy
	SimpleConvictionPolicy            = gocql.SimpleConvictionPolicy
	ReconnectionPolicy                = gocql.ReconnectionPolicy
	ConstantReconnectionPolicy        = gocql.ConstantReconnectionPolicy
	ExponentialReconnectionPolicy     = gocql.ExponentialReconnectionPolicy
)

// These exist only so that programs compile.
type (
	ConnConfig          = gocql.ConnConfig
	HostStateNotifier   = gocql.HostStateNotifier
	HostTierer          = gocql.HostTierer
	KeyspaceUpdateEvent = gocql.KeyspaceUpdateEvent
	NextHost            = gocql.NextHost
	ReadyPolicy         = gocql.ReadyPolicy
	SelectedHost        = gocql.SelectedHost
	SetHosts            = gocql.SetHosts
	SetPartitioner      = gocql.SetPartitioner
)
