package cmd

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/urfave/cli/v2"

	"github.com/pgsteel/pgsteel/internal/admin"
	"github.com/pgsteel/pgsteel/migrations"
)

func (p *program) installCommand() *cli.Command {
	return &cli.Command{
		Name:  "install",
		Usage: "create or upgrade the schema steel",
		Description: `Connect as an administrator. It is safe to repeat, and puts no file on the server.

With --service-role it also creates the service's logins, for the roles of --grant or else the
database's owner. Their password is ` + admin.PasswordEnv + `, or a random one that is printed once.

Examples:
  pgsteel install --dsn postgres://postgres@localhost/shop --service-role pgsteel
  pgsteel install --service-role pgsteel --grant billing --grant stock`,
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "service-role", Usage: "create the login `NAME` for the service, so that the application's role needs no REPLICATION"},
			&cli.StringSliceFlag{Name: "grant", KeepSpace: true, Usage: "let `ROLE` use pgsteel on its own tables"},
			&cli.BoolFlag{Name: "event-trigger", DisableDefaultText: true,
				Usage: "add an event trigger that unpublishes a table as it loses its primary key; only a superuser can restore a dump that has it"},
			&cli.BoolFlag{Name: "allow-all-tables-publication", DisableDefaultText: true,
				Usage: "install although a publication FOR ALL TABLES will publish pgsteel's own tables"},
		},
		Action: p.withConnection(p.runInstall),
	}
}

func (p *program) runInstall(c *cli.Context, conn *pgx.Conn) error {
	role, err := getServiceRole(c, conn)
	if err != nil {
		return err
	}
	// A superuser's plain installation has the event trigger unless the flag is false.
	omitEventTrigger := role.Name != "" || c.IsSet("event-trigger")
	found, err := admin.Install(c.Context, conn, role.Owners,
		migrations.Options{OmitEventTrigger: omitEventTrigger, AllowAllTablesPublication: c.Bool("allow-all-tables-publication")})
	switch latest := migrations.GetLatestVersion(); {
	case err != nil:
		return err
	case found == 0:
		p.out.printLine("Installed the schema steel, version %d.", latest)
	case found < latest:
		p.out.printLine("Upgraded the schema steel from version %d to %d.", found, latest)
	default:
		p.out.printLine("The schema steel is up to date, at version %d.", latest)
	}
	for _, owner := range role.Owners {
		p.out.printLine("Granted steel_owner to %s.", owner)
	}
	if c.Bool("event-trigger") {
		if err := migrations.CreateEventTrigger(c.Context, conn); err != nil {
			return fmt.Errorf("the schema is installed, but creating the event trigger failed: %w", err)
		}
	}
	if role.Name != "" {
		return p.installServiceRole(c, conn, role)
	}
	if found == 0 {
		p.out.printLine(`Next, as the service's role: "pgsteel doctor", then "pgsteel run". To create that role, pass --service-role NAME.`)
	}
	return nil
}

// getServiceRole returns the role that the flags describe. Its name is empty without --service-role.
func getServiceRole(c *cli.Context, conn *pgx.Conn) (admin.ServiceRole, error) {
	role := admin.ServiceRole{Name: c.String("service-role"), Owners: c.StringSlice("grant"), Password: os.Getenv(admin.PasswordEnv)}
	if role.Name == "" {
		return role, nil
	}
	if len(role.Owners) == 0 {
		owner, err := admin.GetDatabaseOwner(c.Context, conn)
		if err != nil {
			return role, err
		}
		role.Owners = []string{owner}
	}
	if err := role.Validate(); err != nil {
		return role, usageError{err}
	}
	return role, nil
}

func (p *program) installServiceRole(c *cli.Context, conn *pgx.Conn, role admin.ServiceRole) error {
	password, err := admin.CreateServiceRole(c.Context, conn, role)
	if err != nil {
		return fmt.Errorf("the schema is installed, but creating the service's logins failed: %w", err)
	}
	for _, owner := range role.Owners {
		p.out.printLine("The service logs in as %s, and writes to the tables of %s as %s.", role.Name, owner, role.GetOwnerLogin(owner))
	}
	p.out.printLine(`Next, "pgsteel doctor" and "pgsteel run" with:`)
	p.out.printLine("PGSTEEL_DSN='%s'", strings.ReplaceAll(buildServiceDSN(conn.Config(), role.Name, password), "'", "%27"))
	return nil
}

// buildServiceDSN returns a URL for the installer's server and database, and its choice of TLS, with another login.
func buildServiceDSN(installer *pgx.ConnConfig, user, password string) string {
	dsn := url.URL{Scheme: "postgres", User: url.User(user), Path: "/" + cmp.Or(installer.Database, installer.User)}
	if password != "" {
		dsn.User = url.UserPassword(user, password)
	}
	port := strconv.Itoa(int(installer.Port))
	query := url.Values{}
	if original, err := url.Parse(installer.ConnString()); err == nil {
		for _, name := range []string{"sslmode", "sslrootcert"} {
			if original.Query().Has(name) {
				query[name] = original.Query()[name]
			}
		}
	}
	if strings.HasPrefix(installer.Host, "/") {
		query.Set("host", installer.Host)
		query.Set("port", port)
	} else {
		dsn.Host = net.JoinHostPort(installer.Host, port)
	}
	dsn.RawQuery = query.Encode()
	return dsn.String()
}
