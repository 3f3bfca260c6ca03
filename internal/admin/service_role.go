package admin

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"golang.org/x/text/secure/precis"
)

// PasswordEnv names the variable that gives a service role's password.
const PasswordEnv = "PGSTEEL_SERVICE_PASSWORD"

// maxRoleNameBytes is the length past which PostgreSQL truncates a name.
const maxRoleNameBytes = 63

// ServiceRole describes the logins of a service.
//
// The service role streams changes, so it can read every table's. Write-back runs an owner's triggers, which
// could undo SET ROLE, so it uses another login for each owner: a member of that owner with no other right.
// All have the same password, so that one DSN is enough.
type ServiceRole struct {
	Name string
	// Owners are the roles whose tables it serves.
	Owners []string
	// Password replaces that of all the logins. If it is empty, a new role gets a random one and an existing role keeps its own.
	Password string
}

// GetOwnerLogin returns the name of the login with which the service writes to an owner's tables.
func (s ServiceRole) GetOwnerLogin(owner string) string { return s.Name + "_" + owner }

// CreateServiceRole creates or updates the logins in one transaction. It returns the password if it chose one.
func CreateServiceRole(ctx context.Context, conn *pgx.Conn, role ServiceRole) (generatedPassword string, err error) {
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		exists, err := hasRole(ctx, tx, role.Name)
		if err != nil {
			return err
		}
		if !exists && role.Password == "" {
			generatedPassword = rand.Text()
			role.Password = generatedPassword
		}
		if err := createStreamingLogin(ctx, tx, role.Name, exists); err != nil {
			return err
		}
		for _, owner := range role.Owners {
			if err := createOwnerLogin(ctx, tx, role, owner); err != nil {
				return err
			}
		}
		return setPasswords(ctx, tx, role)
	})
	if sqlState(err) == insufficientPrivilege {
		err = fmt.Errorf("%w; --service-role needs a superuser, or an administrator who may grant REPLICATION and the owners' roles", err)
	}
	return generatedPassword, err
}

// Validate returns an error if the logins cannot have their names.
func (s ServiceRole) Validate() error {
	if slices.Contains(s.Owners, s.Name) {
		return fmt.Errorf("the service role %q must not be the application's role; choose a new name, such as pgsteel", s.Name)
	}
	for _, owner := range s.Owners {
		if login := s.GetOwnerLogin(owner); len(login) > maxRoleNameBytes {
			return fmt.Errorf("the login %q would be longer than %d bytes; choose a shorter name for the service role", login, maxRoleNameBytes)
		}
	}
	return nil
}

func quoteRole(name string) string { return pgx.Identifier{name}.Sanitize() }

func hasRole(ctx context.Context, tx pgx.Tx, name string) (exists bool, err error) {
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname = $1)", name).Scan(&exists)
	return exists, err
}

func createStreamingLogin(ctx context.Context, tx pgx.Tx, name string, exists bool) error {
	var database string
	var isRDS, isReady bool
	err := tx.QueryRow(ctx, `SELECT pg_catalog.current_database()::text, pg_catalog.to_regrole('rds_replication') IS NOT NULL,
		EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname = $1 AND rolcanlogin AND steel.may_replicate(rolname))`, name).Scan(&database, &isRDS, &isReady)
	if err != nil {
		return err
	}
	statements := []string{"GRANT steel_owner TO %[1]s", "GRANT CONNECT ON DATABASE %[2]s TO %[1]s"}
	switch {
	case isReady:
	case isRDS:
		statements = append(statements, "ALTER ROLE %[1]s LOGIN", "GRANT rds_replication TO %[1]s")
	default:
		statements = append(statements, "ALTER ROLE %[1]s LOGIN REPLICATION")
	}
	if !exists {
		statements = slices.Insert(statements, 0, "CREATE ROLE %[1]s")
	}
	_, err = tx.Exec(ctx, fmt.Sprintf(strings.Join(statements, ";"), quoteRole(name), pgx.Identifier{database}.Sanitize()))
	return err
}

func createOwnerLogin(ctx context.Context, tx pgx.Tx, role ServiceRole, owner string) error {
	login := role.GetOwnerLogin(owner)
	var exists, isMember bool
	err := tx.QueryRow(ctx, `SELECT count(*) > 0, coalesce(bool_or(pg_catalog.pg_has_role(oid, $2, 'USAGE')), false) FROM pg_catalog.pg_roles WHERE rolname = $1`,
		login, owner).Scan(&exists, &isMember)
	switch {
	case err != nil:
	case !exists:
		err = createLoginWithPassword(ctx, tx, role, login, owner)
	case !isMember:
		err = fmt.Errorf("role %q exists and is not a member of %q, so it is not the service's login; choose another name for the service role", login, owner)
	}
	if err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `INSERT INTO steel.owner_logins VALUES ($1, pg_catalog.quote_ident($2)::regrole, $3)
		ON CONFLICT (service_role, owner) DO UPDATE SET login = excluded.login`, role.Name, owner, login)
	return err
}

// createLoginWithPassword creates an owner's login. Unless a password was given, it copies the service role's stored one.
func createLoginWithPassword(ctx context.Context, tx pgx.Tx, role ServiceRole, login, owner string) error {
	verifier := "NULL"
	if role.Password == "" {
		err := tx.QueryRow(ctx, "SELECT pg_catalog.quote_nullable(rolpassword) FROM pg_catalog.pg_authid WHERE rolname = $1", role.Name).Scan(&verifier)
		// An MD5 hash is valid only for its own role's name.
		if sqlState(err) == insufficientPrivilege || strings.HasPrefix(verifier, "'md5") {
			return fmt.Errorf("the new login %q needs the password of role %q; set %s to it", login, role.Name, PasswordEnv)
		} else if err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD %s IN ROLE %s", quoteRole(login), verifier, quoteRole(owner)))
	return err
}

// setPasswords gives the password, if there is one, to the service role and to all its owners' logins in this database.
func setPasswords(ctx context.Context, tx pgx.Tx, role ServiceRole) error {
	if role.Password == "" {
		return nil
	}
	verifier, err := buildSCRAMVerifier(role.Password)
	if err != nil {
		return err
	}
	logins, err := queryStrings(ctx, tx.Conn(), "SELECT login::text FROM steel.owner_logins WHERE service_role = $1", role.Name)
	for _, login := range append(logins, role.Name) {
		if err == nil {
			_, err = tx.Exec(ctx, "ALTER ROLE "+quoteRole(login)+" PASSWORD "+quoteLiteral(verifier))
		}
	}
	return err
}

// buildSCRAMVerifier hashes a password as PostgreSQL stores it (RFC 5802), so that no server log can hold it.
func buildSCRAMVerifier(password string) (string, error) {
	const iterations = 4096
	if normalized, err := precis.OpaqueString.String(password); err == nil {
		password = normalized
	}
	salt := []byte(rand.Text())
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return "", err
	}
	deriveKey := func(label string) []byte {
		mac := hmac.New(sha256.New, salted)
		mac.Write([]byte(label))
		return mac.Sum(nil)
	}
	storedKey := sha256.Sum256(deriveKey("Client Key"))
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(storedKey[:]), encode(deriveKey("Server Key"))), nil
}

// GetDatabaseOwner returns the role that owns the connection's database.
func GetDatabaseOwner(ctx context.Context, conn *pgx.Conn) (owner string, err error) {
	err = conn.QueryRow(ctx, "SELECT pg_catalog.pg_get_userbyid(datdba)::text FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()").Scan(&owner)
	return owner, err
}
