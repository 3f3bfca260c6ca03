package replicator

import (
	"context"
	"fmt"
	"strings"

	"github.com/pgsteel/pgsteel/internal/lazyregexp"
)

// ApplicationName is the application_name of the streaming connection.
const ApplicationName = "pgsteel"

// standbyNamePattern matches a quoted name, or else a name, keyword or number, in synchronous_standby_names.
var standbyNamePattern = lazyregexp.New(`"(?:[^"]|"")*"|[^\s,()"]+`)

// CheckSynchronous returns ErrSynchronous if synchronous_standby_names could elect the stream. A
// commit would then stay invisible until it was confirmed, and be confirmed only once it was visible.
// StartReplication checks this too, but the setting can change at any time.
func CheckSynchronous(ctx context.Context, q Querier) error {
	var setting string
	if err := q.QueryRow(ctx, "SELECT pg_catalog.current_setting('synchronous_standby_names')").Scan(&setting); err != nil {
		return fmt.Errorf("read synchronous_standby_names: %w", err)
	}
	return checkStandbyNames(setting)
}

func checkStandbyNames(setting string) error {
	for _, name := range standbyNamePattern().FindAllString(setting, -1) {
		if strings.HasPrefix(name, `"`) {
			name = name[1 : len(name)-1]
		}
		if name == "*" || strings.EqualFold(name, ApplicationName) {
			return fmt.Errorf("%w: synchronous_standby_names is '%s', where %s matches pgsteel; list only the real standbys, by name",
				ErrSynchronous, setting, name)
		}
	}
	return nil
}
