package cutover

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cqlguard/cqlguard/migrate/internal/control"
	"github.com/cqlguard/cqlguard/migrate/internal/plan"
	"github.com/cqlguard/cqlguard/migrate/internal/source"
)

// The fence is a trigger before each kind of write to each table. It reads one row under a shared
// lock, which its transaction keeps. So an update of that row waits for every writer that has got
// past, and all later ones see it. Unlike read_only, a trigger stops privileged accounts too.

const (
	triggerPrefix = control.Prefix + "fence_"
	emptyTrigger  = "empty" // in a name, in place of the event
	forever       = control.Time(math.MaxInt64)

	// announcement is for how long a cut-over is known to be at work after each of its steps.
	announcement = 10 * time.Second
	// A lock is tried for a second at a time, with a rest in which the application's statements get through.
	lockTries, lockRest = 4, time.Second
)

func triggerName(table, event string) string {
	return fmt.Sprintf("%s%s_%x", triggerPrefix, strings.ToLower(event), sha256.Sum256([]byte(table)))[:48]
}

func createTrigger(table, event string) string {
	return fmt.Sprintf(`CREATE TRIGGER %s BEFORE %s ON %s FOR EACH ROW BEGIN
		DECLARE until_time BIGINT;
		SELECT fenced_until INTO until_time FROM cqlguard_fence WHERE id = 1 LOCK IN SHARE MODE;
		IF until_time > %s THEN
			SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '%s, because its data is moving or has moved to Cassandra';
		END IF;
	END`, triggerName(table, event), event, source.Quote(table), control.Now, control.FenceMessage)
}

// createEmptyTrigger works round MariaDB's MDEV-26048. A statement that is prepared while a trigger is being
// created can fail ever after, saying that the trigger's table does not exist. A later trigger has it prepared anew.
func createEmptyTrigger(table string) string {
	return fmt.Sprintf("CREATE OR REPLACE TRIGGER %s AFTER DELETE ON %s FOR EACH ROW BEGIN END", triggerName(table, emptyTrigger), source.Quote(table))
}

// TryTrigger shows at the start of a move that its fence can be made at the end.
func TryTrigger(ctx context.Context, db *source.DB) error {
	const table, event = control.Prefix + "sync", "INSERT"
	drop := "DROP TRIGGER IF EXISTS " + triggerName(table, event)
	for _, statement := range []string{drop, createTrigger(table, event), drop} {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("the account must be able to create triggers, which fence the tables at the cut-over: run GRANT TRIGGER ON %s.* TO it: %w",
				source.Quote(db.Name), err)
		}
	}
	return nil
}

func triggers(ctx context.Context, db *source.DB) (names []string, err error) {
	err = db.Each(ctx, "SELECT trigger_name FROM information_schema.triggers WHERE trigger_schema = DATABASE()", func(r source.Row) error {
		if strings.HasPrefix(r[0].String, triggerPrefix) {
			names = append(names, r[0].String)
		}
		return nil
	})
	return names, err
}

// install adds the triggers that are missing. They let every write through until the fence is raised.
func install(ctx context.Context, db *source.DB, lock control.Lock, p *plan.Plan) error {
	present, err := triggers(ctx, db)
	if err != nil {
		return err
	}
	for _, t := range p.Tables {
		var statements []string
		for _, event := range []string{"INSERT", "UPDATE", "DELETE"} {
			if !slices.Contains(present, triggerName(t.Name, event)) {
				statements = append(statements, createTrigger(t.Name, event))
			}
		}
		if db.MariaDB && (len(statements) > 0 || !slices.Contains(present, triggerName(t.Name, emptyTrigger))) {
			statements = append(statements, createEmptyTrigger(t.Name))
		}
		for _, statement := range statements {
			if err := alter(ctx, lock, statement); err != nil {
				return fmt.Errorf("fence table %s: %w", t.Name, err)
			}
		}
	}
	return nil
}

// RemoveTriggers takes away those of a cut-over that did not become final.
func RemoveTriggers(ctx context.Context, db *source.DB, lock control.Lock) error {
	names, err := triggers(ctx, db)
	for _, name := range names {
		if err == nil {
			err = alter(ctx, lock, "DROP TRIGGER IF EXISTS "+source.Quote(name))
		}
	}
	return err
}

// alter runs a statement that needs a table to itself.
func alter(ctx context.Context, lock control.Lock, statement string) error {
	for try := 1; ; try++ {
		err := announce(ctx, lock)
		if err == nil {
			_, err = lock.ExecContext(ctx, statement)
		}
		if !blocked(err) {
			return err
		}
		if try == lockTries {
			return errOpenTransaction
		}
		if err := control.Pause(ctx, lockRest); err != nil {
			return err
		}
	}
}

// announce tells the switch that a deadlock in the next few seconds may be the cut-over's doing, and sync to beat quickly.
func announce(ctx context.Context, lock control.Lock) error {
	_, err := lock.ExecContext(ctx, "UPDATE cqlguard_switch SET cutting_until = "+control.Now+" + ? WHERE id = 1", announcement.Microseconds())
	if source.Code(err) == control.NoSuchTable { // every write then fails in its trigger, and a reset must be able to remove those
		return nil
	}
	return err
}

func blocked(err error) bool {
	return source.Code(err) == control.LockTimeout || source.Code(err) == control.Deadlock
}
