import javax.jms.Connection;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import org.apache.activemq.ActiveMQConnectionFactory;

/** Takes a backlog as fast as the stock client can, and prints the seconds that it took. Arguments: URL QUEUE COUNT. */
public final class JmsDrain {
  private static final int BATCH = 1000;

  private JmsDrain() {}

  public static void main(String[] args) throws Exception {
    Connection connection = new ActiveMQConnectionFactory(args[0] + "?jms.prefetchPolicy.all=4000").createConnection();
    connection.start();
    Session session = connection.createSession(true, Session.SESSION_TRANSACTED);
    long began = System.nanoTime();
    MessageConsumer consumer = session.createConsumer(session.createQueue(args[1]));
    for (int left = Integer.parseInt(args[2]) - 1; left >= 0; left--) {
      if (consumer.receive(20) == null) {
        session.commit(); // ActiveMQ reads on in a backlog only when something is acknowledged
        if (consumer.receive(30_000) == null) {
          System.err.println((left + 1) + " messages did not come");
          System.exit(1); // or the client's threads would keep it alive
        }
      }
      if (left % BATCH == 0) {
        session.commit();
      }
    }
    System.out.println((System.nanoTime() - began) / 1e9);
    connection.close();
  }
}
