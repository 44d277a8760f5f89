import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Queue;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQSslConnectionFactory;

/**
 * Passes a message over ssl:// to each address, without and with a client certificate, and prints how
 * that went. Arguments: TRUSTSTORE KEYSTORE PASSWORD ADDRESS...
 */
public final class Secure {
  private Secure() {}

  public static void main(String[] args) throws Exception {
    for (int i = 3; i < args.length; i++) {
      for (boolean showCertificate : new boolean[] {false, true}) {
        ActiveMQSslConnectionFactory factory = new ActiveMQSslConnectionFactory("ssl://" + args[i]);
        factory.setTrustStore(args[0]);
        factory.setTrustStorePassword(args[2]);
        if (showCertificate) {
          factory.setKeyStore(args[1]);
          factory.setKeyStorePassword(args[2]);
        }
        System.out.println(roundTrip(factory, args[2]));
      }
    }
    System.exit(0);
  }

  private static String roundTrip(ActiveMQSslConnectionFactory factory, String password) {
    try {
      Connection connection = factory.createConnection("ann", password);
      connection.start();
      Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
      Queue queue = session.createQueue("secure");
      session.createProducer(queue).send(session.createTextMessage("passed"));
      String text = ((TextMessage) session.createConsumer(queue).receive(Cases.PATIENCE_MILLIS)).getText();
      connection.close();
      return text;
    } catch (JMSException e) {
      System.err.println(e);
      return "refused";
    }
  }
}
