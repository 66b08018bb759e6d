//nolint:revive // The names are gocql's.
package gocql

import "github.com/gocql/gocql"

// Consistency levels.
const (
	Any         = gocql.Any
	One         = gocql.One
	Two         = gocql.Two
	Three       = gocql.Three
	Quorum      = gocql.Quorum
	All         = gocql.All
	LocalQuorum = gocql.LocalQuorum
	EachQuorum  = gocql.EachQuorum
	LocalOne    = gocql.LocalOne
	Serial      = gocql.Serial
	LocalSerial = gocql.LocalSerial
)

// Kinds of batch, and the most statements that one can hold.
const (
	LoggedBatch      = gocql.LoggedBatch
	UnloggedBatch    = gocql.UnloggedBatch
	CounterBatch     = gocql.CounterBatch
	BatchSizeMaximum = gocql.BatchSizeMaximum
)

// CQL types.
const (
	TypeCustom    = gocql.TypeCustom
	TypeAscii     = gocql.TypeAscii
	TypeBigInt    = gocql.TypeBigInt
	TypeBlob      = gocql.TypeBlob
	TypeBoolean   = gocql.TypeBoolean
	TypeCounter   = gocql.TypeCounter
	TypeDecimal   = gocql.TypeDecimal
	TypeDouble    = gocql.TypeDouble
	TypeFloat     = gocql.TypeFloat
	TypeInt       = gocql.TypeInt
	TypeText      = gocql.TypeText
	TypeTimestamp = gocql.TypeTimestamp
	TypeUUID      = gocql.TypeUUID
	TypeVarchar   = gocql.TypeVarchar
	TypeVarint    = gocql.TypeVarint
	TypeTimeUUID  = gocql.TypeTimeUUID
	TypeInet      = gocql.TypeInet
	TypeDate      = gocql.TypeDate
	TypeTime      = gocql.TypeTime
	TypeSmallInt  = gocql.TypeSmallInt
	TypeTinyInt   = gocql.TypeTinyInt
	TypeDuration  = gocql.TypeDuration
	TypeList      = gocql.TypeList
	TypeMap       = gocql.TypeMap
	TypeSet       = gocql.TypeSet
	TypeUDT       = gocql.TypeUDT
	TypeTuple     = gocql.TypeTuple
)

// The codes of a [RequestError].
const (
	ErrCodeServer          = gocql.ErrCodeServer
	ErrCodeProtocol        = gocql.ErrCodeProtocol
	ErrCodeCredentials     = gocql.ErrCodeCredentials
	ErrCodeUnavailable     = gocql.ErrCodeUnavailable
	ErrCodeOverloaded      = gocql.ErrCodeOverloaded
	ErrCodeBootstrapping   = gocql.ErrCodeBootstrapping
	ErrCodeTruncate        = gocql.ErrCodeTruncate
	ErrCodeWriteTimeout    = gocql.ErrCodeWriteTimeout
	ErrCodeReadTimeout     = gocql.ErrCodeReadTimeout
	ErrCodeReadFailure     = gocql.ErrCodeReadFailure
	ErrCodeFunctionFailure = gocql.ErrCodeFunctionFailure
	ErrCodeWriteFailure    = gocql.ErrCodeWriteFailure
	ErrCodeCDCWriteFailure = gocql.ErrCodeCDCWriteFailure
	ErrCodeCASWriteUnknown = gocql.ErrCodeCASWriteUnknown
	ErrCodeSyntax          = gocql.ErrCodeSyntax
	ErrCodeUnauthorized    = gocql.ErrCodeUnauthorized
	ErrCodeInvalid         = gocql.ErrCodeInvalid
	ErrCodeConfig          = gocql.ErrCodeConfig
	ErrCodeAlreadyExists   = gocql.ErrCodeAlreadyExists
	ErrCodeUnprepared      = gocql.ErrCodeUnprepared
)

// Parts of the schema.
const (
	ASC                  = gocql.ASC
	DESC                 = gocql.DESC
	ColumnUnkownKind     = gocql.ColumnUnkownKind
	ColumnPartitionKey   = gocql.ColumnPartitionKey
	ColumnClusteringKey  = gocql.ColumnClusteringKey
	ColumnRegular        = gocql.ColumnRegular
	ColumnCompact        = gocql.ColumnCompact
	ColumnStatic         = gocql.ColumnStatic
	DEFAULT_KEY_ALIAS    = gocql.DEFAULT_KEY_ALIAS
	DEFAULT_COLUMN_ALIAS = gocql.DEFAULT_COLUMN_ALIAS
	DEFAULT_VALUE_ALIAS  = gocql.DEFAULT_VALUE_ALIAS
	REVERSED_TYPE        = gocql.REVERSED_TYPE
	COMPOSITE_TYPE       = gocql.COMPOSITE_TYPE
	COLLECTION_TYPE      = gocql.COLLECTION_TYPE
	LIST_TYPE            = gocql.LIST_TYPE
	SET_TYPE             = gocql.SET_TYPE
	MAP_TYPE             = gocql.MAP_TYPE
)

// Variants of a [UUID].
const (
	VariantNCSCompat = gocql.VariantNCSCompat
	VariantIETF      = gocql.VariantIETF
	VariantMicrosoft = gocql.VariantMicrosoft
	VariantFuture    = gocql.VariantFuture
)

// States of a host.
const (
	NodeUp   = gocql.NodeUp
	NodeDown = gocql.NodeDown
)

// Decisions of a [RetryPolicy].
const (
	Retry         = gocql.Retry
	RetryNextHost = gocql.RetryNextHost
	Ignore        = gocql.Ignore
	Rethrow       = gocql.Rethrow
)

// These are gocql's own errors, so == holds across both packages.
var (
	ErrNoHosts              = gocql.ErrNoHosts
	ErrNoConnectionsStarted = gocql.ErrNoConnectionsStarted
	ErrHostQueryFailed      = gocql.ErrHostQueryFailed
	ErrQueryArgLength       = gocql.ErrQueryArgLength
	ErrTimeoutNoResponse    = gocql.ErrTimeoutNoResponse
	ErrTooManyTimeouts      = gocql.ErrTooManyTimeouts
	ErrConnectionClosed     = gocql.ErrConnectionClosed
	ErrNoStreams            = gocql.ErrNoStreams
	ErrNotFound             = gocql.ErrNotFound
	ErrUnavailable          = gocql.ErrUnavailable
	ErrUnsupported          = gocql.ErrUnsupported
	ErrTooManyStmts         = gocql.ErrTooManyStmts
	ErrUseStmt              = gocql.ErrUseStmt
	ErrSessionClosed        = gocql.ErrSessionClosed
	ErrNoConnections        = gocql.ErrNoConnections
	ErrNoKeyspace           = gocql.ErrNoKeyspace
	ErrKeyspaceDoesNotExist = gocql.ErrKeyspaceDoesNotExist
	ErrNoMetadata           = gocql.ErrNoMetadata
	ErrCannotFindHost       = gocql.ErrCannotFindHost
	ErrFrameTooBig          = gocql.ErrFrameTooBig
	ErrHostAlreadyExists    = gocql.ErrHostAlreadyExists
	ErrUnknownRetryType     = gocql.ErrUnknownRetryType
	ErrorUDTUnavailable     = gocql.ErrorUDTUnavailable
)

// UnsetValue in place of a value leaves that column as it is.
var UnsetValue = gocql.UnsetValue
